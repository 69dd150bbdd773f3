/* Decodes a trace under a hidden Markov model that grows as it goes, loaded by markov.py.
 *
 * Each state stands for one sample, and has a normal distribution. State 0 stands for the unknown:
 * any state can enter it, and it can go on to any state. Viterbi's algorithm runs with a beam. What
 * it explains best as unknown becomes a chain of new states, which later samples can then match.
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "vectors.h"

#define INLINE static inline __attribute__((always_inline))

/* markov.py allots the arrays by the first three. */
enum {
    STATES = 1 << 14,
    EDGES = 8,        /* From one state. */
    TOKENS = 1 << 18, /* In one search. */
    HORIZON = 2048,   /* Samples in one search, */
    LAG = 48,         /* of which the last are only looked at. */
    CHAIN = 16,       /* New states from one search. Few, so that a loop finds its own last turn. */
    AHEAD = 4,        /* Samples that a state and the next ones must fit, to be jumped to. */
    PRIOR = 6,        /* Visits that the common variance counts for. */
};

static const float MOST = 7; /* What one wild sample can cost, in nats. */

typedef struct {
    int32_t state, back;
    float cost;
} Token;

typedef struct {
    /* What is known of each state, and of the edges from it. Unused edges have no traffic. */
    float *visits, *means, *squares, *traffic;
    int32_t *targets;
    /* What follows from that. A sample x costs weight * (x - centre)^2 + bias. */
    float *centres, *weights, *biases, *tolls, *fits;
    int32_t *slots;
    Token *tokens;
    float noise, enter, leave;
    int32_t states;
    int64_t work; /* What is left to spend, in tokens. */
} Model;

INLINE void refresh_state(Model *m, int32_t s)
{
    float n = m->visits[s], trust = n / (n + m->noise);
    float variance = (PRIOR * m->noise + m->squares[s]) / (PRIOR + n - 1) + trust * m->noise / n;
    m->centres[s] = trust * m->means[s];
    m->weights[s] = 0.5f / variance;
    m->biases[s] = 0.5f * logf(variance);
}

INLINE void refresh_edges(Model *m, int32_t s)
{
    float *traffic = m->traffic + s * EDGES, total = 0;
    for (int e = 0; e < EDGES; e++)
        total += traffic[e];
    for (int e = 0; e < EDGES && traffic[e]; e++)
        m->tolls[s * EDGES + e] = traffic[e] == total ? 0 : logf(total / traffic[e]);
}

/* Note a step, which shows the sample x. A state with too many edges gives up its rarest. */
INLINE void visit(Model *m, int32_t from, int32_t to, float x)
{
    float change = x - m->means[to], n = ++m->visits[to];
    m->means[to] += change / n;
    m->squares[to] += change * (x - m->means[to]);
    int stale = n < 32 || (int32_t)n % 16 == 0;
    if (stale)
        refresh_state(m, to);
    if (!from)
        return;
    float *traffic = m->traffic + from * EDGES;
    int32_t *targets = m->targets + from * EDGES, e = 0, rarest = 0;
    for (; e < EDGES && traffic[e] && targets[e] != to; e++)
        rarest = traffic[e] < traffic[rarest] ? e : rarest;
    if (e == EDGES)
        traffic[e = rarest] = 0;
    targets[e] = to;
    if (++traffic[e] == 1 || stale)
        refresh_edges(m, from);
}

/* Offer a way into a state. The tokens of this sample begin at `first`. Returns their new end. */
INLINE int32_t offer(Model *m, int32_t first, int32_t end, Token token)
{
    int32_t slot = m->slots[token.state];
    if (slot < first || slot >= end || m->tokens[slot].state != token.state)
        m->tokens[m->slots[token.state] = end++] = token;
    else if (token.cost < m->tokens[slot].cost)
        m->tokens[slot] = token;
    return end;
}

/* Offer a jump to each state that, with those made after it, fits better than the unknown does. */
INLINE int32_t offer_jumps(Model *m, int32_t first, int32_t end, const float *x, Token jump)
{
    float unknown = 0, *restrict fits = m->fits;
    const float *centres = m->centres, *weights = m->weights, *biases = m->biases;
    int32_t states = m->states;
    for (int j = 0; j < AHEAD; j++)
        unknown += 0.5f * x[j] * x[j];
    for (int32_t s = 1; s < states; s++) {
        float cost = 0;
        for (int j = 0; j < AHEAD; j++)
            cost +=
                weights[s + j] * (x[j] - centres[s + j]) * (x[j] - centres[s + j]) + biases[s + j];
        fits[s] = cost;
    }
    m->work -= states / 4;
    for (jump.state = 1; jump.state < states; jump.state++)
        if (fits[jump.state] < unknown)
            end = offer(m, first, end, jump);
    return end;
}

/* Write the cheapest path from the state `start` through some of the samples. Returns how many. */
INLINE size_t search(Model *m, const float *x, size_t samples, int32_t start, int32_t *path)
{
    Token *tokens = m->tokens;
    int32_t before = 0, first = 1, best = 0; /* The unknown is the first token of each sample. */
    size_t stop = samples < HORIZON ? samples : HORIZON, t = 0;
    tokens[0] = (Token){0, 0, start ? m->enter : 0};
    if (start)
        tokens[best = first++] = (Token){start, 0, 0};
    for (; t < stop && first + m->states < TOKENS; t++) {
        float least = tokens[best].cost, unknown = tokens[before].cost;
        float beam = fminf(least + m->enter, unknown) + m->leave + 1;
        int32_t end = first + 1;
        tokens[first] = least + m->enter < unknown ? (Token){0, best, m->enter}
                                                   : (Token){0, before, unknown - least};
        for (int32_t i = before + 1; i < first; i++) {
            int32_t e = tokens[i].state * EDGES, last = e + EDGES;
            for (; tokens[i].cost < beam && e < last && m->traffic[e]; e++)
                end = offer(m, first, end,
                            (Token){m->targets[e], i, tokens[i].cost - least + m->tolls[e]});
        }
        if (unknown < least + m->enter / 2 && t + AHEAD <= samples)
            end = offer_jumps(m, first, end, x + t, (Token){0, before, unknown - least + m->leave});
        tokens[best = first].cost += 0.5f * x[t] * x[t];
        for (int32_t i = first + 1; i < end; i++) {
            int32_t s = tokens[i].state;
            float cost = m->weights[s] * (x[t] - m->centres[s]) * (x[t] - m->centres[s]);
            tokens[i].cost += (cost < MOST ? cost : MOST) + m->biases[s];
            best = tokens[i].cost < tokens[best].cost ? i : best;
        }
        if (best == first && t + LAG + CHAIN < stop)
            stop = t + LAG + CHAIN;
        m->work -= end - first;
        before = first;
        first = end;
    }
    tokens[best = before].cost += m->leave; /* The unknown will have to be left some time. */
    for (int32_t i = before; i < first; i++)
        best = tokens[i].cost < tokens[best].cost ? i : best;
    for (size_t i = t; i-- > 0; best = tokens[best].back)
        path[i] = tokens[best].state;
    return t == samples ? t : t > 2 * LAG ? t - LAG : (t + 1) / 2;
}

/* Returns early if the model is full or the work is spent, and leaves the rest of `path` at 0. */
INLINE void decode(Model *m, const float *x, size_t samples, int32_t *path)
{
    for (int32_t s = 1; s < m->states; s++) {
        refresh_state(m, s);
        refresh_edges(m, s);
    }
    size_t t = 0;
    for (int32_t state = 0; t < samples && m->states + CHAIN + AHEAD < STATES && m->work > 0;) {
        size_t stop = t + search(m, x + t, samples - t, state, path + t);
        for (int made = 0, rejoined = 0; t < stop && made < CHAIN && !rejoined; t++) {
            rejoined = made && path[t];
            if (!path[t])
                path[t] = m->states++, made++;
            visit(m, state, path[t], x[t]);
            state = path[t];
        }
    }
    while (t < samples)
        path[t++] = 0;
}

/* `facts` is STATES rows of three numbers and then STATES * EDGES, and `scratch` as long as four
 * and EDGES of those. `costs` holds the noise's variance and the costs of entering and leaving the
 * unknown. `counts` holds the states and the work that is left, before and after. */
#define KERNEL(width, target)                                                                      \
    target void decode_markov_##width(const float *x, size_t samples, int32_t *path,               \
                                      int64_t *counts, float *facts, float *traffic,               \
                                      int32_t *targets, const float *costs, float *scratch,        \
                                      int32_t *slots, Token *tokens)                               \
    {                                                                                              \
        Model m = {facts,                                                                          \
                   facts + STATES,                                                                 \
                   facts + 2 * STATES,                                                             \
                   traffic,                                                                        \
                   targets,                                                                        \
                   scratch,                                                                        \
                   scratch + STATES,                                                               \
                   scratch + 2 * STATES,                                                           \
                   scratch + 4 * STATES,                                                           \
                   scratch + 3 * STATES,                                                           \
                   slots,                                                                          \
                   tokens,                                                                         \
                   costs[0],                                                                       \
                   costs[1],                                                                       \
                   costs[2],                                                                       \
                   (int32_t)counts[0],                                                             \
                   counts[1]};                                                                     \
        decode(&m, x, samples, path);                                                              \
        counts[0] = m.states, counts[1] = m.work;                                                  \
    }

KERNEL(portable, )
#ifdef __x86_64__
KERNEL(avx2, TARGET_AVX2)
KERNEL(avx512, TARGET_AVX512)
#endif
