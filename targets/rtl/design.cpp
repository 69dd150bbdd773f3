// Joins a verilated model to the harness. INPUTS lists its ports, as PORT(m), PORT(x).
#include <memory>

#include "Vdesign.h"
#include "harness.h"

#define PORT(name)                                                                                 \
    Port                                                                                           \
    {                                                                                              \
        &top->name, sizeof top->name                                                               \
    }

Design make_design(VerilatedContext *context)
{
    auto top = std::make_shared<Vdesign>(context, "TOP");
    auto evaluate = [top] { top->eval(); };
    return {evaluate, &top->clk, &top->rst, &top->start, &top->done, &top->ok, PORT(out), {INPUTS}};
}
