/* Loads and stores of one register or many. */
#include "shifter.h"
#include "timing.h"

INLINE void load_one(Machine *m, const Op *op, unsigned index, Address address)
{
    unsigned size = op->width / 8;
    Row spare, *word = near_word(m, address, size);
    Value data = value_at(m, word ? word : load(m, address, size, &spare));
    report_data(m, op, false, index, address, word, data);
    if (RARELY(op->variant & SIGNED))
        data = value_of(m, extend(row_of(data), op));
    if (index != PC)
        write_register(m, index, data);
}

INLINE void store_one(Machine *m, const Op *op, unsigned index, Address address)
{
    unsigned size = op->width / 8;
    Row *word = near_word(m, address, size);
    Value data = register_value(m, index);
    if (size < 4)
        data = value_of(m, row_of(data) & ~0u >> (32 - op->width));
    report_data(m, op, true, index, address, word, data);
    if (word)
        store_near(m, word, data);
    else
        store(m, address, size, data);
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
    if (is_shared(base) && op->rm == ZERO)
        return shared_address(number_of(base) + op->imm);
    *offsets = address_of(m, op);
    return agree_on_address(m, offsets, op->width / 8, op->count);
}

/* The base register after its write-back. Such a transfer has no register offset. */
INLINE Value moved(Machine *m, const Op *op, Address address)
{
    Address after = advanced(address, op->step - op->imm);
    return is_scattered(after) ? value_of(m, addresses(after)) : shared(after.first);
}

void execute_transfer(Machine *m, const Op *op)
{
    unsigned size = op->width / 8, count = op->count;
    Activity activity = op->kind == LOAD ? LOADING : STORING;
    Row offsets;
    Address address = locate(m, op, &offsets);
    uint32_t target = 0;
    approach(m, address.first);
    unsigned extra = unaligned_cycles(address.first, size);
    if (RARELY(extra) && (op->variant & ALIGNED || !(m->control.core.features & UNALIGNED_ACCESS)))
        return fail(m, MISALIGNED, address.first);
    if (RARELY(op->variant & INTERWORK))
        target = agree(m, load_row(m, advanced(address, 4 * (count - 1)), 4));
    bool refused = RARELY(op->variant & EXCLUSIVE) && !exclusive(m, op);
    Course course = {.target = target & ~1u, .extra = extra, .taken = !!(op->variant & INTERWORK)};
    course.flash = op->kind == LOAD && in_flash(m, address.first);
    Timing timing = issue(m, op, course);
    if (refused)
        return report_cycles(m, ADDRESSING, timing.setup + 1);

    report_address(m, op, address);
    read_register(m, op->rn, BUS_A);
    read_register(m, op->rm, BUS_B);
    report_cycles(m, ADDRESSING, timing.setup);
    /* A push that overflows the stack should say so, before it stores out of bounds. */
    if (op->variant & WRITE_BACK && op->rn == SP)
        write_value(m, SP, moved(m, op, address));
    for (unsigned i = 0; i < count; i++) {
        make_room(m);
        if (op->kind == LOAD)
            load_one(m, op, op->list[i], advanced(address, 4 * i));
        else
            store_one(m, op, op->list[i], advanced(address, 4 * i));
        if (i == count - 1 && op->variant & WRITE_BACK && op->rn != SP)
            write_register(m, op->rn, moved(m, op, address));
        report_cycles(m, activity, 1);
    }
    if (RARELY(op->variant & INTERWORK))
        jump(m, op, target, timing.refill);
}
