/* Loads and stores of one register or many. */
#include "shifter.h"
#include "timing.h"

INLINE void move_one(Machine *m, const Op *op, unsigned index, uint32_t address)
{
    unsigned size = op->width / 8;
    Row data = op->kind == LOAD ? load(m, address, size) : m->r[index] & ~0u >> (32 - op->width);
    report_data(m, op, index, address, data);
    if (op->kind == STORE)
        store(m, address, size, data);
    else if (index != PC)
        write_register(m, index, op->variant & SIGNED ? extend(data, op) : data);
}

/* Updates the monitor, and says whether the access goes ahead. */
static bool exclusive(Machine *m, const Op *op)
{
    bool allowed = op->kind == LOAD || agree(m, m->r[MONITOR]);
    if (!allowed)
        report_skip(m, op);
    write_register(m, MONITOR, splat(op->kind == LOAD));
    write_register(m, op->rd, splat(!allowed));
    return allowed;
}

void execute_transfer(Machine *m, const Op *op)
{
    unsigned size = op->width / 8, count = op->count;
    Activity activity = op->kind == LOAD ? LOADING : STORING;
    uint32_t address = agree(m, address_of(m, op)), target = 0;
    unsigned extra = unaligned_cycles(address, size);
    if (extra && (op->variant & ALIGNED || !(m->control.core.features & UNALIGNED_ACCESS)))
        return fail(m, MISALIGNED, address);
    if (op->variant & INTERWORK)
        target = agree(m, load(m, address + 4 * (count - 1), 4));
    bool refused = op->variant & EXCLUSIVE && !exclusive(m, op);
    Course course = {.target = target & ~1u, .extra = extra, .taken = !!(op->variant & INTERWORK)};
    course.flash = op->kind == LOAD && in_flash(m, address);
    Timing timing = issue(m, op, course);
    if (refused)
        return report_cycles(m, ADDRESSING, timing.setup + 1);

    report_address(m, op, address);
    Row base = read_register(m, op->rn, BUS_A);
    read_register(m, op->rm, BUS_B);
    report_cycles(m, ADDRESSING, timing.setup);
    for (unsigned i = 0; i < count; i++) {
        /* A push that overflows the stack should say so, before it stores out of bounds. */
        if (i == 0 && op->variant & WRITE_BACK && op->rn == SP)
            write_register(m, SP, base + op->step);
        move_one(m, op, op->list[i], address + 4 * i);
        if (i == count - 1 && op->variant & WRITE_BACK && op->rn != SP)
            write_register(m, op->rn, base + op->step);
        report_cycles(m, activity, 1);
    }
    if (op->variant & INTERWORK)
        jump(m, op, target, timing.refill);
}
