// What the harness, which is compiled once, needs of any one design.
#pragma once

#include <functional>
#include <vector>

#include "verilated.h"

struct Signal {
    void *data; // Little-endian, as the host is.
    size_t size;
};

struct Design {
    std::function<void()> evaluate; // Owns the model.
    CData *clk, *rst, *start, *done, *ok;
    Signal out;
    std::vector<Signal> inputs, registers;
};

Design make_design(VerilatedContext *context);
