/* Loads and stores of one register or many. */
#include "shifter.h"
#include "timing.h"

INLINE void move_one(Machine *m, const Op *op, unsigned index, Address address)
{
    unsigned size = op->width / 8;
    Row spare;
    Value data =
        op->kind == LOAD ? value_of(m, load(m, address, size, &spare)) : register_value(m, index);
    if (op->kind == STORE && size < 4) {
        spare = *data.row & ~0u >> (32 - op->width);
        data.row = &spare;
    }
    report_data(m, op, index, address, data);
    if (op->kind == STORE)
        return store(m, address, size, data.row);
    if (op->variant & SIGNED) {
        spare = extend(*data.row, op);
        data.row = &spare;
    }
    if (index != PC)
        write_register(m, index, data);
}

/* Updates the monitor, and says whether the access goes ahead. */
static bool exclusive(Machine *m, const Op *op)
{
    bool allowed = op->kind == LOAD || agree(m, m->r[MONITOR]);
    if (!allowed)
        report_skip(m, op);
    write_number(m, MONITOR, op->kind == LOAD);
    write_number(m, op->rd, !allowed);
    return allowed;
}

INLINE Address locate(Machine *m, const Op *op, Row *offsets)
{
    Value base = register_value(m, op->rn);
    if (base.shared && op->rm == ZERO)
        return shared_address(leading(m, base.row) + op->imm);
    *offsets = address_of(m, op);
    return agree_on_address(m, offsets, op->width / 8, op->count);
}

void execute_transfer(Machine *m, const Op *op)
{
    unsigned size = op->width / 8, count = op->count;
    Activity activity = op->kind == LOAD ? LOADING : STORING;
    Row offsets;
    Address address = locate(m, op, &offsets);
    uint32_t target = 0;
    unsigned extra = unaligned_cycles(address.first, size);
    if (extra && (op->variant & ALIGNED || !(m->control.core.features & UNALIGNED_ACCESS)))
        return fail(m, MISALIGNED, address.first);
    if (op->variant & INTERWORK)
        target = agree(m, load_row(m, advanced(address, 4 * (count - 1)), 4));
    bool refused = op->variant & EXCLUSIVE && !exclusive(m, op);
    Course course = {.target = target & ~1u, .extra = extra, .taken = !!(op->variant & INTERWORK)};
    course.flash = op->kind == LOAD && in_flash(m, address.first);
    Timing timing = issue(m, op, course);
    if (refused)
        return report_cycles(m, ADDRESSING, timing.setup + 1);

    report_address(m, op, address);
    read_register(m, op->rn, BUS_A);
    read_register(m, op->rm, BUS_B);
    report_cycles(m, ADDRESSING, timing.setup);
    Row base;
    Value moved = {&base, !is_scattered(address) && op->rm == ZERO};
    if (op->variant & WRITE_BACK)
        base = m->r[op->rn] + op->step;
    for (unsigned i = 0; i < count; i++) {
        /* A push that overflows the stack should say so, before it stores out of bounds. */
        if (i == 0 && op->variant & WRITE_BACK && op->rn == SP)
            write_row(m, SP, &base);
        move_one(m, op, op->list[i], advanced(address, 4 * i));
        if (i == count - 1 && op->variant & WRITE_BACK && op->rn != SP)
            write_register(m, op->rn, moved);
        report_cycles(m, activity, 1);
    }
    if (op->variant & INTERWORK)
        jump(m, op, target, timing.refill);
}
