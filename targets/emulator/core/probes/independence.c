/* Tests whether logged words are distributed alike under all secrets.
 *
 * The statistic of a set of bits is the spread, over the secrets, of how often their XOR is 1. It
 * is scaled so that its tail is no heavier than that of chi-square with SECRETS - 1 degrees of
 * freedom, however biased the bits are.
 */
#include "../leakage/count.h"
#include "probes.h"

enum { MAX_BLOCKS = 16 }; /* A block is 32 machines. */

typedef Row Block[32];

/* In each lane, from a word for each machine to a word for each bit. */
static void transpose(Block rows)
{
    uint32_t mask = 0xFFFF;
    for (unsigned step = 16; step; step /= 2, mask ^= mask << step)
        for (unsigned k = 0; k < 32; k = (k + step + 1) & ~step) {
            Row swapped = (rows[k] >> step ^ rows[k + step]) & mask;
            rows[k] ^= swapped << step;
            rows[k + step] ^= swapped;
        }
}

/* Keep `bits` in `best` if their `ones`, by lane, are more uneven than any before. */
INLINE void consider(Score *best, uint32_t bits, Row ones, unsigned blocks)
{
    uint32_t counts[SECRETS] = {0}, sum = 0, squares = 0;
    for (unsigned first = 0; first + SECRETS <= LANES; first += SECRETS)
        for (unsigned k = 0; k < SECRETS; k++)
            counts[k] += lanes_of(&ones)[first + k];
    for (unsigned k = 0; k < SECRETS; k++) {
        sum += counts[k];
        squares += counts[k] * counts[k];
    }
    uint32_t score = (SECRETS * squares - sum * sum) / (8 * LANES * blocks);
    if (score <= best->score)
        return;
    *best = (Score){best->hash, score, bits, UINT32_MAX, 0};
    for (unsigned k = 0; k < SECRETS; k++) {
        best->least = counts[k] < best->least ? counts[k] : best->least;
        best->most = counts[k] > best->most ? counts[k] : best->most;
    }
}

static void test_pair(Score *best, Block *planes, unsigned blocks, unsigned i, unsigned j)
{
    Row ones = {0};
    for (unsigned b = 0; b < blocks; b++)
        ones += count_bits(planes[b][i] ^ planes[b][j]);
    consider(best, 1u << i | 1u << j, ones, blocks);
}

/* Without the runs from which `test_sums` chose. */
static void test_sum(Score *best, Block *planes, unsigned blocks, uint32_t bits)
{
    Row ones = {0};
    for (unsigned b = 0; b < blocks; b++) {
        Row sum = {0};
        for (uint32_t left = bits; left; left &= left - 1)
            sum ^= planes[b][__builtin_ctz(left)];
        ones += count_bits(b || !(bits & (bits - 1)) ? sum
                                                     : sum & (Row)(lane_numbers() >= 2 * SECRETS));
    }
    consider(best, bits, ones, blocks);
}

/* Finds the XORs of more than two bits that are constant over 64 runs of the first secret, by
 * Gaussian elimination, and tests them. That is how any number of sliced shares shows. */
static void test_sums(Score *best, Block *planes, unsigned blocks, uint32_t varying)
{
    uint64_t basis[32];
    uint32_t made_of[32], rank = 0;
    for (; varying; varying &= varying - 1) {
        uint32_t bits = varying & -varying;
        const uint32_t *plane = lanes_of(&planes[0][__builtin_ctz(varying)]);
        uint64_t runs = (uint64_t)plane[SECRETS % LANES] << 32 | plane[0];
        runs ^= -(runs & 1);
        for (unsigned k = 0; k < rank; k++) {
            uint64_t pivots = -(uint64_t)((runs & basis[k] & -basis[k]) != 0);
            runs ^= basis[k] & pivots;
            bits ^= made_of[k] & pivots;
        }
        if (runs) {
            basis[rank] = runs;
            made_of[rank++] = bits;
        } else if (__builtin_popcount(bits) > 2) {
            test_sum(best, planes, blocks, bits);
        }
    }
}

/* The fewest bits that show a dependence in `words`, one row for each machine, which it spoils. */
static void test(const Tester *t, Score *best, Block *words, uint32_t varying, bool sums)
{
    for (unsigned b = 0; b < t->blocks; b++)
        transpose(words[b]);
    for (uint32_t left = varying; left; left &= left - 1)
        test_sum(best, words, t->blocks, left & -left);
    if (best->score >= t->threshold)
        return;
    for (uint32_t left = varying; left; left &= left - 1)
        for (uint32_t right = left & (left - 1); right; right &= right - 1)
            test_pair(best, words, t->blocks, __builtin_ctz(left), __builtin_ctz(right));
    if (sums && best->score < t->threshold)
        test_sums(best, words, t->blocks, varying);
}

typedef enum { VALUE, TOGGLES, OLD_VALUE } Aspect;

/* An OLD_VALUE is only looked up, so it has a score only if it was tested as a value. */
static Score judge(Tester *t, const Change **changes, Aspect aspect)
{
    Block words[MAX_BLOCKS];
    Row hashes = lane_numbers(), all = splat(~0u), some = {0};
    for (unsigned i = 0; i < 32 * t->blocks; i++) {
        const Change *change = changes[i];
        Row word = aspect == VALUE     ? change->value
                   : aspect == TOGGLES ? change->toggles
                                       : change->value ^ change->toggles;
        words[i / 32][i % 32] = word;
        hashes = rotate_right((hashes ^ word) * 0x9E3779B1u, 15);
        all &= word;
        some |= word;
    }
    uint32_t always = ~0u, ever = 0;
    uint64_t hash = aspect == TOGGLES;
    EACH_LANE (lane) {
        always &= lanes_of(&all)[lane];
        ever |= lanes_of(&some)[lane];
    }
    if (always == ever)
        return (Score){0};
    EACH_LANE (lane)
        hash = (hash ^ hash >> 29 ^ (uint64_t)lanes_of(&hashes)[lane] << 1) * 0xBF58476D1CE4E5B9u;
    Score *best = &t->scores[(hash >> 32) % REMEMBERED];
    if (aspect == OLD_VALUE)
        return best->hash == hash ? *best : (Score){0};
    t->varying++;
    if (best->hash != hash) {
        *best = (Score){.hash = hash};
        test(t, best, words, ever & ~always, aspect == VALUE);
    }
    return *best;
}

/* The first cycle in which some runs are at different instructions, or LOGGED. */
static uint32_t parting(Machine *const *machines, unsigned count)
{
    uint32_t parted = LOGGED;
    for (unsigned i = 0; i < count; i++) {
        const Probes *probes = machines[i]->probes;
        uint32_t cycle = 0;
        while (cycle < parted && cycle < probes->parted &&
               probes->pcs[cycle] == machines[0]->probes->pcs[cycle])
            cycle++;
        parted = cycle;
    }
    return parted;
}

static void test_slot(Tester *t, Machine *const *machines, uint32_t cycle, unsigned slot)
{
    static const Change nothing;
    const Change *changes[32 * MAX_BLOCKS], *first = NULL;
    for (unsigned i = 32 * t->blocks; i--;) {
        const Probes *probes = machines[i]->probes;
        unsigned place = probes->slots[cycle][slot];
        changes[i] = place ? first = &probes->changes[place - 1] : &nothing;
    }
    if (!first)
        return;
    Score best = judge(t, changes, VALUE);
    bool switches = best.score < t->threshold;
    if (switches)
        best = judge(t, changes, TOGGLES);
    if (best.score < t->threshold ||
        (switches && judge(t, changes, OLD_VALUE).score >= t->threshold))
        return;
    t->found[t->count++] =
        (Dependence){first->pc, first->other, first->element, first->index, cycle,
                     switches,  best.bits,    best.least,     best.most};
}

/* Test the window that 32 * blocks machines have just run, as far as all ran the same code. */
EXPORT void probes_test(Tester *t, Machine *const *machines)
{
    unsigned count = 32 * t->blocks;
    uint32_t parted = parting(machines, count);
    const uint32_t *pcs = machines[0]->probes->pcs;
    t->count = 0;
    for (uint32_t cycle = 0; cycle < parted; cycle++) {
        uint16_t used[SLOTS] = {0};
        for (unsigned i = 0; i < count; i++)
            for (unsigned slot = 0; slot < SLOTS; slot++)
                used[slot] |= machines[i]->probes->slots[cycle][slot];
        for (unsigned slot = 0; slot < SLOTS; slot++)
            if (used[slot])
                test_slot(t, machines, cycle, slot);
    }
    if (parted < LOGGED)
        t->parted_pc = (parted && pcs[parted - 1] ? pcs[parted - 1] : pcs[parted]) | 1;
    for (unsigned i = 0; i < count; i++)
        clear_log(machines[i]->probes);
}
