/* How taint passes through the instructions that compute. */
#include "registers.h"
#include "taint.h"

#if LANES == 1

enum { NZ = 3u << FLAG_Z, C = 1u << FLAG_C, V = 1u << FLAG_V, Q = 1u << FLAG_Q };
enum { GE = 15u << FLAG_GE };

/* A value, of which the secret may decide the bits within `open`. */
typedef struct {
    uint32_t value, open;
} Bits;

/* Which bits of the result are tainted, and which of the flags that it `writes`. */
typedef struct {
    uint64_t result;
    uint32_t writes, flags;
} Effect;

static uint64_t least(Bits x)
{
    return x.value & ~x.open;
}

static uint64_t most(Bits x)
{
    return x.value | x.open;
}

static Bits inverted(Bits x)
{
    return (Bits){~x.value, x.open};
}

static uint32_t all_if(uint64_t open)
{
    return open ? ~0u : 0;
}

static Bits bits_of(const Machine *m, unsigned index)
{
    return (Bits){m->r[index][0], m->taint->r[index].bits};
}

static Bits carry_of(const Machine *m)
{
    Bits apsr = bits_of(m, APSR);
    return (Bits){apsr.value >> FLAG_C & 1, apsr.open >> FLAG_C & 1};
}

/* The shifted value, with the carry as bit 32. It only moves bits, so it serves taint too. */
static uint64_t shift(uint32_t value, uint64_t carry, Shift kind, unsigned amount)
{
    if (kind == RRX)
        return (uint64_t)(value & 1) << 32 | carry << 31 | value >> 1;
    if (amount == 0)
        return carry << 32 | value;
    if (kind == LSL)
        return amount > 32 ? 0 : (uint64_t)value << amount & 0x1FFFFFFFF;
    uint64_t above = kind == ROR ? value : kind == ASR ? all_if(value >> 31) : 0;
    amount = kind == ROR ? (amount - 1) % 32 + 1 : amount > 33 ? 33 : amount;
    uint64_t almost = (above << 32 | value) >> (amount - 1);
    return (almost & 1) << 32 | (amount == 33 ? above : (uint32_t)(almost >> 1));
}

/* The operand b, and in `carry_open` the taint of the shifter's carry. */
static Bits second_operand(const Machine *m, const Op *op, uint32_t *carry_open)
{
    Bits x = bits_of(m, op->rm), by = bits_of(m, op->rs), carry = carry_of(m);
    if (op->rm == ZERO) {
        *carry_open = op->variant & IMMEDIATE_CARRY ? 0 : carry.open;
        return (Bits){op->imm, 0};
    }
    unsigned amount = op->rs == ZERO ? op->amount : by.value & 0xFF;
    uint64_t open = by.open & 0xFF ? ~0ull : shift(x.open, carry.open, op->shift, amount);
    *carry_open = open >> 32 & 1;
    return (Bits){shift(x.value, carry.value, op->shift, amount), open};
}

/* Z is settled by any bit of the result that is surely one. */
static uint32_t open_nz(Bits result)
{
    return (result.open & 1u << FLAG_N) | (uint32_t)(result.open && !least(result)) << FLAG_Z;
}

static Bits both(Bits a, Bits b)
{
    return (Bits){a.value & b.value, (a.open | b.open) & most(a) & most(b)};
}

static Effect logic(Bits result, uint32_t carry_open)
{
    return (Effect){result.open, NZ | C, open_nz(result) | carry_open << FLAG_C};
}

/* Carries only grow with the operands, so one that is the same at both extremes is settled. */
static Effect sum(Bits a, Bits b, Bits carry)
{
    uint64_t low = least(a) + least(b) + least(carry), high = most(a) + most(b) + most(carry);
    uint64_t open = (low ^ high) | a.open | b.open;
    uint32_t flags = open_nz((Bits){low, open}) | (open >> 32) << FLAG_C;
    return (Effect){(uint32_t)open, NZ | C | V, flags | (open >> 31 & 1) << FLAG_V};
}

static Effect difference(Bits a, Bits b)
{
    Effect effect = sum(a, inverted(b), (Bits){1, 0});
    if ((a.value ^ b.value) & ~(a.open | b.open))
        effect.flags &= ~(1u << FLAG_Z);
    return effect;
}

/* Of a * b + c + d, unsigned: no bit below the lowest open one, nor above its range. */
static uint64_t product(Bits a, Bits b, Bits c, Bits d, unsigned d_place)
{
    uint64_t open = (most(b) ? a.open : 0) | (most(a) ? b.open : 0) | c.open;
    open |= (uint64_t)d.open << d_place;
    uint64_t low = least(a) * least(b) + least(c), high = most(a) * most(b) + most(c);
    bool wraps = __builtin_add_overflow(high, most(d) << d_place, &high);
    uint64_t range = (low + (least(d) << d_place)) ^ high;
    return (open | -open) & (wraps ? ~0ull : range ? ~0ull >> __builtin_clzll(range) : 0);
}

static uint32_t extended(uint32_t x, const Op *op)
{
    unsigned spare = 32 - op->width;
    return op->variant & SIGNED ? (uint32_t)((int32_t)(x << spare) >> spare) : x << spare >> spare;
}

static uint32_t reversed(uint32_t x, uint32_t swaps)
{
    uint32_t result = 0;
    for (unsigned bit = 0; bit < 32; bit++)
        result |= (x >> bit & 1) << (bit ^ swaps);
    return result;
}

static Effect effect_of(const Machine *m, const Op *op)
{
    uint32_t carry_open;
    Bits a = bits_of(m, op->rn), b = second_operand(m, op, &carry_open), carry = carry_of(m);
    Bits low = bits_of(m, op->ra), high = bits_of(m, op->rb), none = {0, 0};
    bool cancels = op->kind == EOR || op->kind == SUB || op->kind == SBC;
    if (cancels && op->rn == op->rm && op->shift == LSL && op->amount == 0)
        a = b = none;
    uint32_t all = all_if(a.open | b.open | low.open | high.open);
    switch (op->kind) {
    case AND: return logic(both(a, b), carry_open);
    case BIC: return logic(both(a, inverted(b)), carry_open);
    case ORR: return logic(inverted(both(inverted(a), inverted(b))), carry_open);
    case ORN: return logic(inverted(both(inverted(a), b)), carry_open);
    case EOR: return logic((Bits){a.value ^ b.value, a.open | b.open}, carry_open);
    case ADD: return sum(a, b, none);
    case ADC: return sum(a, b, carry);
    case SUB: return difference(a, b);
    case SBC: return sum(a, inverted(b), carry);
    case RSB: return difference(b, a);
    case MERGE: return (Effect){.result = (b.open & op->mask) | (a.open & ~op->mask)};
    case EXTEND: return sum(a, (Bits){extended(b.value, op), extended(b.open, op)}, none);
    case REVERSE: return (Effect){.result = reversed(b.open, op->mask)};
    case CLZ: return (Effect){.result = all & 63};
    case SEL: return (Effect){.result = a.open | b.open | all_if(bits_of(m, APSR).open & GE)};
    case PARALLEL: return (Effect){all, op->variant & (CLAMP | HALVE) ? 0 : GE, all};
    case SATURATE ... SATURATING_ADD:
    case MUL_HALVES ... MUL_WORD_HALF: return (Effect){all, Q, all | bits_of(m, APSR).open};
    case MUL: {
        uint32_t open = op->variant & SUBTRACT ? all : product(a, b, low, none, 0);
        return (Effect){open, NZ, all_if(open)};
    }
    case UMAAL: return (Effect){.result = product(a, b, low, high, 0)};
    case MOVE_PAIR: return (Effect){.result = (uint64_t)b.open << 32 | a.open};
    case LONG_MUL:
        if (!(op->variant & SIGNED))
            return (Effect){.result = product(a, b, low, high, 32)};
        /* fall through */
    default: return (Effect){.result = (uint64_t)all << 32 | all};
    }
}

/* The operand that explains a tainted result. The flags do only if no register can. */
static uint32_t origin_of(const Taint *t, const Op *op)
{
    Shadow found = either(t, either(t, t->r[op->rn], t->r[op->rm]), t->r[op->rs]);
    found = either(t, found, either(t, t->r[op->ra], t->r[op->rb]));
    bool only_carry = op->kind == SBC && op->rn == op->rm && t->r[APSR].bits & C;
    return found.bits && !only_carry ? found.origin : t->r[APSR].origin;
}

void taint_data(Machine *m, const Op *op)
{
    Taint *t = m->taint;
    Effect effect = effect_of(m, op);
    uint32_t origin = origin_of(t, op);
    uint32_t writes = effect.writes & (sets_flags(m, op) ? ~0u : Q | GE);
    taint_write(t, APSR, writes, (Shadow){effect.flags & writes, origin});
    taint_write(t, op->rd, ~0u, (Shadow){effect.result, origin});
    taint_write(t, op->rd_high, ~0u, (Shadow){effect.result >> 32, origin});
}

#endif
