// Joins a verilated model to the harness. INPUTS and REGISTERS are lists of SIGNAL(member).
#include <memory>

#include "Vdesign.h"
#include "Vdesign___024root.h"
#include "harness.h"

#define SIGNAL(member)                                                                             \
    Signal                                                                                         \
    {                                                                                              \
        &top->member, sizeof top->member                                                           \
    }

Design make_design(VerilatedContext *context)
{
    auto top = std::make_shared<Vdesign>(context, "TOP");
    Design design{[top] { top->eval(); }, &top->clk, &top->rst, &top->start, &top->done, &top->ok};
    design.out = SIGNAL(out);
    design.inputs = {INPUTS};
    design.registers = {REGISTERS};
    return design;
}
