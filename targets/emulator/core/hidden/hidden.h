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

enum {
    STRAYS_OF_A = 1 << SHADOW_A,
    STRAYS_OF_B = 1 << SHADOW_B | 1 << STORED | 1 << DESTINATION,
    OF_MEMORY = 1 << BUS_READ | 1 << BUS_FLASH | 1 << BUS_WRITE | 1 << RAM_OUTPUT | 1 << STORED |
        1 << DESTINATION | 1 << CELL,
};

/* hidden.c */
void displace_strays(Machine *m, Element bus, Value value);
void drive_multiplier(Machine *m, const Op *op);
void drive_memory(Machine *m, const Op *op, unsigned index, Address address, Value data);
void drive_shadow(Machine *m);

INLINE uint32_t strays_of(unsigned bus)
{
    return bus == BUS_A ? STRAYS_OF_A : bus == BUS_B ? STRAYS_OF_B : 0;
}

INLINE bool is_heard(const Machine *m, Element element)
{
    return m->control.heard >> element & 1;
}

/* In the active lanes, `element` goes from `before` to `after`. */
INLINE void change(Machine *m, Element element, Value before, Value after)
{
    if (m->control.levels)
        leak_change(m, element, before, after);
    PROBE(probe_change(m, element, before.row, after.row));
}

INLINE Value held(const Machine *m, Element element)
{
    return (Value){&m->hidden.held[element], LANES == 1 || m->hidden.shared >> element & 1};
}

INLINE void hold(Machine *m, Element element, Value value)
{
    m->hidden.shared = (m->hidden.shared & ~(1u << element)) | (uint32_t)value.shared << element;
    assign(m, &m->hidden.held[element], value.row);
}

/* The lanes in which a stray is the last thing in an operand latch. */
INLINE Lanes straying_in(const Machine *m, Element bus)
{
    const Lanes *of = m->hidden.straying;
    return bus == BUS_A ? of[0] : of[1] | of[2] | of[3];
}

/* Put `value` on a bus, which holds it until it is next driven. */
INLINE void drive(Machine *m, Element bus, Value value)
{
    if (bus <= BUS_B && straying_in(m, bus) & m->acting)
        displace_strays(m, bus, value);
    change(m, bus, held(m, bus), value);
    hold(m, bus, value);
}
