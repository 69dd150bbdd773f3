// What the harness, which is compiled once, needs of any one design.
#pragma once

#include <functional>
#include <vector>

#include "verilated.h"

struct Port {
    void *data; // Little-endian, as the host is.
    size_t size;
};

struct Design {
    std::function<void()> evaluate; // Owns the model.
    CData *clk, *rst, *start, *done, *ok;
    Port out;
    std::vector<Port> inputs;
};

Design make_design(VerilatedContext *context);
