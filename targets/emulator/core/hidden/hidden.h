/* The core's hidden state. It turns what instructions report into changes of its elements.
 *
 * A stray never replaces what its latch holds. It adds two changes of its own, one on the way in
 * and one on the way out, so a listener sees the switches of a chip with the effect and of one
 * without it.
 */
#pragma once
#include "../engine/memory.h"
#include "../leakage/leakage.h"
#include "../probes/probes.h"

enum { STRAYS_OF_A = 1 << SHADOW_A, STRAYS_OF_B = 1 << SHADOW_B | 1 << STORED | 1 << DESTINATION };

/* hidden.c */
void change_watched(Machine *m, Element element, Value before, Value after);
void stray(Machine *m, Element element, unsigned index);
void displace_strays(Machine *m, Element bus, Value value);
void drive_multiplier(Machine *m, const Op *op);
void drive_memory(Machine *m, const Op *op, Address address, Value data);
void drive_shadow(Machine *m);

INLINE uint32_t strays_of(unsigned bus)
{
    return bus == BUS_A ? STRAYS_OF_A : bus == BUS_B ? STRAYS_OF_B : 0;
}

INLINE bool is_heard(const Machine *m, Element element)
{
    return m->control.heard >> element & 1;
}

/* In the active lanes, `element` goes from `before`, which may be a view, to `after`. */
INLINE void change(Machine *m, Element element, Value before, Value after)
{
    if (before.bits & after.bits & m->plain)
        leak_numbers(m, element, before, after, RUN);
    else if (LANES > 1 && RARELY(m->watched))
        change_watched(m, element, before, after);
    else
        leak_change(m, element, before, after);
}

INLINE Value held(const Machine *m, Element element)
{
    return m->values[LATCHED + element];
}

INLINE void hold(Machine *m, Element element, Value value)
{
    m->values[LATCHED + element] = value;
}

/* The lanes in which a stray is the last thing in an operand latch. */
INLINE Lanes straying_in(const Machine *m, Element bus)
{
    const Lanes *of = m->straying;
    return bus == BUS_A ? of[0] : of[1] | of[2] | of[3];
}

/* Put `value` on a bus, which holds it until it is next driven. */
INLINE void drive(Machine *m, Element bus, Value value)
{
    if (bus <= BUS_B && RARELY(straying_in(m, bus) & m->acting))
        displace_strays(m, bus, value);
    change(m, bus, held(m, bus), value);
    hold(m, bus, value);
}

/* The RAM reads `word`, which is in `cell`, or writes it there. */
INLINE void drive_ram(Machine *m, bool stores, const Row *cell, Value word)
{
    drive(m, stores ? BUS_WRITE : BUS_READ, word);
    if (stores) /* Its word gets there with no switch that a measurement shows. */
        hold(m, RAM_OUTPUT, word);
    drive(m, RAM_OUTPUT, word);
    if (stores)
        change(m, CELL, view_of(cell), word);
}

/* As report_data(). */
INLINE void drive_transfer(Machine *m, const Op *op, bool stores, unsigned index, Address address,
                           const Row *word, Value data)
{
    drive(m, BUS_ADDRESS,
          is_scattered(address) ? value_of(m, addresses(address)) : shared(address.first));
    drive(m, BUS_DATA, data);
    if (is_heard(m, stores ? STORED : DESTINATION) && (stores || !(op->variant & MULTIPLE)))
        stray(m, stores ? STORED : DESTINATION, index);
    if (stores)
        leak_weight(m, STORED, data);
    PROBE(probe_bytes(m, address.first, op->width / 8));
    if (word)
        drive_ram(m, stores, word, data);
    else
        drive_memory(m, op, address, data);
}
