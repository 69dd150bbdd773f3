/* The three-stage pipeline of the Cortex-M3 and M4, cycle by cycle.
 *
 * A word of code is asked for in one cycle and arrives in the next. An instruction is decoded in
 * the cycle after its last halfword arrived, and then executes. The queue holds three words, those
 * on the bus and in the decoder included. docs/simulator.md gives the source of each rule.
 */
#include "../engine/memory.h"
#include "timing.h"

enum { QUEUE_HALFWORDS = 6 };

/* ---- What neighbours mean to each other, which is known at decoding. ---- */

static bool is_transfer(const Op *op)
{
    return op->kind == LOAD || op->kind == STORE;
}

static bool makes_address(const Op *op)
{
    return is_transfer(op) || op->kind == BRANCH_TABLE;
}

static bool jumps_to_link(const Op *op)
{
    return op->kind == BRANCH_TO && op->rn == ZERO && op->rm == LR;
}

/* Addresses are added up while an instruction is decoded, a cycle before its other operands. */
static bool needs_early(const Op *op, unsigned row)
{
    return (makes_address(op) || jumps_to_link(op)) && (op->rn == row || op->rm == row);
}

static Feeds feeds(const Op *op, const Op *next)
{
    bool writes_back = op->variant & WRITE_BACK;
    if (op->kind == LOAD && needs_early(next, op->list[op->count - 1]))
        return writes_back || jumps_to_link(next) ? FEEDS_LATE : FEEDS_IN_TIME;
    if (writes_back && needs_early(next, op->rn))
        return op->kind == STORE && !(op->variant & MULTIPLE) ? FEEDS_LATE : FEEDS_IN_TIME;
    return needs_early(next, op->rd) || needs_early(next, op->rd_high) ? FEEDS_LATE : FEEDS_NOTHING;
}

void note_neighbours(Op *op, const Op *next, const Op *second)
{
    bool computes = op->kind <= MOVE_PAIR || op->kind == NOP;
    op->folds = computes && op->length == 2 && op->rd != SP && next->kind == IT;
    op->feeds = feeds(op, op->folds ? second : next);
}

/* ---- The fetch unit. Each of these functions is one cycle. ---- */

static void fetch_nothing(Queue *q)
{
    if (q->wait) {
        q->wait--;
    } else {
        q->ready += q->arriving;
        q->arriving = 0;
    }
    q->busy -= q->busy > 0;
}

/* Flash is read a line at a time. The two lines' worth after a jump's target are read with it. */
static void fetch_word(const Core *core, Queue *q, uint32_t address, bool jumps)
{
    unsigned words = core->flash_line / 4;
    bool begins_line = !jumps && address % core->flash_line == 0;
    fetch_nothing(q);
    q->arriving = address % 4 ? 1 : 2;
    q->wait = jumps || begins_line ? core->flash_wait_states : 0;
    if (!core->flash_turnaround)
        return;
    q->streamed += !jumps && q->streamed < 2 * words;
    unsigned busy = begins_line && q->streamed == 2 * words ? words - 1 : 1;
    q->busy = busy > q->busy ? busy : q->busy;
}

/* Go on with the code from `pc`, if there is room once `leaving` halfwords have left the queue. */
static void prefetch(const Core *core, Queue *q, uint32_t pc, unsigned leaving, bool blocked)
{
    unsigned held = q->ready + q->arriving;
    if (blocked || q->wait || held - leaving + 2 > QUEUE_HALFWORDS)
        fetch_nothing(q);
    else
        fetch_word(core, q, pc + 2 * held, false);
}

/* Drop the queue, and fill it until the instruction at `target` can be decoded. That is one cycle
 * sooner if its word was `asked` for already. Returns the cycles. */
static unsigned refill(Machine *m, Queue *q, uint32_t target, bool asked)
{
    const Core *core = &m->control.core;
    const Op *next = fetch(m, target);
    unsigned cycles = 0;
    if (!asked) {
        for (; q->wait; cycles++)
            fetch_nothing(q);
        fetch_word(core, q, target, true);
        cycles++;
    }
    *q = (Queue){.running = true, .arriving = q->arriving, .wait = q->wait, .busy = q->busy};
    for (; q->ready < (next ? next->length / 2 : 1); cycles++)
        prefetch(core, q, target, 0, false);
    return cycles;
}

/* ---- One instruction. ---- */

/* Whether `op` can start in the data cycle of the transfer before it. */
static bool overlaps(const Core *core, Queue q, const Op *op, Course course)
{
    if (op->kind == NOP && !course.skipped)
        return q.tail != NO_TAIL;
    if (q.tail != LOAD_TAIL || course.skipped)
        return q.tail == LOAD_TAIL;
    return is_transfer(op) && !(op->variant & (MULTIPLE | INTERWORK)) && course.flash == q.flash &&
           (core->pipelined_writeback || !(op->variant & WRITE_BACK));
}

/* The decoder asks for the target of these before it knows whether they are taken. */
static bool branches_early(Queue q, const Op *op)
{
    return op->kind == BRANCH || (jumps_to_link(op) && !q.late);
}

/* Run the cycles until `op` has been decoded and can execute. Returns how many pass between the
 * end of the last instruction and then, which is -1 if the two overlap. */
static int await_start(const Core *core, Queue *q, uint32_t pc, const Op *op, Course course,
                       bool *asked)
{
    int left = q->tail ? 2 : 1, cycles = 1;
    bool late = q->late && makes_address(op) && !course.skipped;
    int soonest = overlaps(core, *q, op, course) ? 1 : left + late;
    int flash_taken = q->flash && core->flash_turnaround ? left : 0;
    unsigned length = op->length / 2;
    for (; cycles < soonest || q->ready < length; cycles++)
        prefetch(core, q, pc, 0, cycles <= flash_taken);

    q->folded = op->folds && !course.in_block && q->ready > length && cycles >= left;
    length += q->folded;
    *asked = !course.skipped && branches_early(*q, op) && cycles > flash_taken && !q->wait;
    if (*asked)
        fetch_word(core, q, course.target, true);
    else
        prefetch(core, q, pc, q->holds && cycles <= left ? 0 : length, cycles <= flash_taken);
    q->ready -= length;
    return cycles - left;
}

/* A read that does not follow straight on another must first win its memory. */
static unsigned read_waits(const Core *core, Queue q, const Op *op, bool flash, bool follows)
{
    if (!flash)
        return follows ? 0 : core->ram_latency;
    unsigned lines = (4 * op->count + core->flash_line - 1) / core->flash_line;
    return (lines ? lines : 1) * core->flash_wait_states + (follows ? 0 : q.wait + (q.busy > 0));
}

static unsigned setup_cycles(const Core *core, Queue q, const Op *op, Course course, bool follows)
{
    if (is_idle(op, course))
        return 1;
    if (!makes_address(op))
        return 0;
    unsigned waits = op->kind == STORE ? 0 : read_waits(core, q, op, course.flash, follows);
    return has_address_cycle(core, op) + course.extra + waits;
}

static unsigned tail_of(const Op *op, Course course)
{
    if (course.skipped || !is_transfer(op) || op->variant & MULTIPLE || op->feeds)
        return NO_TAIL;
    return op->kind == LOAD ? LOAD_TAIL : op->rm != ZERO ? STORE_TAIL : NO_TAIL;
}

/* Take up to `*owed` cycles from `*cycles`, and from the debt. */
static void repay(unsigned *owed, uint8_t *cycles)
{
    unsigned paid = *owed < *cycles ? *owed : *cycles;
    *owed -= paid;
    *cycles -= paid;
}

Timing prefetch_timing(Machine *m, const Op *op, Course course)
{
    const Core *core = &m->control.core;
    Queue q = m->queue;
    if (!q.running)
        refill(m, &q, m->pc, false);
    if (q.folded) {
        q.folded = false;
        return (Timing){.after = q};
    }

    bool asked;
    int gap = await_start(core, &q, m->pc, op, course, &asked);
    unsigned owed = q.surplus + (gap < 0);
    Timing timing = {.stall = gap > 0 ? gap : 0};
    timing.setup = setup_cycles(core, q, op, course, gap < 0);
    unsigned cycles = timing.setup + work_cycles(op, course);

    if (course.taken) {
        /* A target from memory is asked for once it has been read, and that of a table added. */
        unsigned reading = makes_address(op) ? cycles : 0;
        for (unsigned i = 0; i < reading; i++)
            fetch_nothing(&q);
        timing.refill = reading + refill(m, &q, course.target, asked) + 1 - cycles;
    } else {
        q.arriving = asked ? 0 : q.arriving;
        q.tail = tail_of(op, course);
        q.flash = course.flash;
        q.late = op->feeds == FEEDS_LATE && !course.skipped;
        for (unsigned i = q.tail ? 2 : 1; i < cycles; i++)
            prefetch(core, &q, m->pc + op->length, 0, course.flash && core->flash_turnaround);
        bool lasts = cycles > 1 || asked || (is_transfer(op) && !course.skipped);
        q.holds = lasts && (q.tail || q.ready + q.arriving + 2 > QUEUE_HALFWORDS);
    }

    /* A store in a load's data cycle still reports a cycle, so that no two instructions drive a bus
     * in one. The next cycle in which nothing is driven is left out instead. */
    repay(&owed, &timing.stall);
    if (gap < 0 || !is_idle(op, course))
        repay(&owed, &timing.setup);
    repay(&owed, &timing.refill);
    q.surplus = owed;
    timing.after = course.taken && course.target == FINISHED ? (Queue){0} : q;
    return timing;
}
