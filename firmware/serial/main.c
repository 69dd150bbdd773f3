/* Serves one function over SimpleSerial, whatever its arguments. See docs/protocol.md.
 *
 * The build defines LEAKLAB_FUNCTION, and LEAKLAB_SETUP if there is a set-up function, and
 * LEAKLAB_CONSTRUCTORS if there are static constructors.
 */
#include "call.h"
#include "simpleserial.h"

#define GUARD 0x5ac3a53cu

enum {
    SIMPLESERIAL_VERSION = 3, /* means 2.1 */
    PROTOCOL_VERSION = 1,
    IDENTITY_BYTES = 16,
    DESCRIPTION_BYTES = 5,
    OWN_STACK_BYTES = 384, /* what serving a request may take */
};

extern function LEAKLAB_FUNCTION;
#ifdef LEAKLAB_SETUP
extern function LEAKLAB_SETUP;
#else
static void LEAKLAB_SETUP(void)
{
}
#endif

extern uint32_t image_bss_end[], image_stack_top[];

/* The build writes a hash of the image here after linking, unseen by the compiler. */
__attribute__((section(".rodata.identity"))) const uint8_t image_identity[IDENTITY_BYTES] = {0};

static bool clocked, is_set_up;
static uint32_t arguments[MAX_ARGUMENTS];
static uint32_t sizes[MAX_ARGUMENTS]; /* 0 for a plain value */
static uint32_t *guard;               /* the word between the operands and the stack */
static struct {
    uint32_t tag;
    struct outcome outcome;
} last_call;

static uint32_t little_endian(const uint8_t *bytes, size_t count)
{
    uint32_t value = 0;
    while (count--)
        value = value << 8 | bytes[count];
    return value;
}

static enum status reply(const void *data, size_t length)
{
    simpleserial_send('r', data, length);
    return STATUS_OK;
}

static enum status version(const struct request *request)
{
    (void)request;
    return reply(&(uint8_t){SIMPLESERIAL_VERSION}, 1);
}

static enum status identify(const struct request *request)
{
    (void)request;
    uint8_t answer[2 + IDENTITY_BYTES] = {PROTOCOL_VERSION, clocked};
    for (size_t i = 0; i < IDENTITY_BYTES; i++)
        answer[2 + i] = ((const volatile uint8_t *)image_identity)[i];
    return reply(answer, sizeof answer);
}

static void forget_arguments(void)
{
    for (size_t i = 0; i < MAX_ARGUMENTS; i++)
        arguments[i] = sizes[i] = 0;
    guard = NULL;
}

static enum status describe(const struct request *request)
{
    uint32_t *next = image_bss_end;
    uintptr_t limit = (uintptr_t)image_stack_top - OWN_STACK_BYTES;
    const uint8_t *item = request->data, *end = item + request->length;
    forget_arguments();
    for (size_t i = 0; item < end; i++, item += DESCRIPTION_BYTES) {
        if (end - item < DESCRIPTION_BYTES)
            return STATUS_BAD_LENGTH;
        if (i == MAX_ARGUMENTS || item[0] > 1)
            return STATUS_BAD_ARGUMENT;
        uint32_t number = little_endian(item + 1, 4);
        if (item[0] == 0) {
            arguments[i] = number;
            continue;
        }
        if ((uintptr_t)next > limit || number > limit - (uintptr_t)next)
            return STATUS_NO_MEMORY;
        arguments[i] = (uintptr_t)next;
        sizes[i] = number;
        for (size_t words = (number + 3) / 4; words > 0; words--)
            *next++ = 0;
    }
    guard = next;
    return STATUS_OK;
}

/* The part of a buffer that a request names, or NULL if there is no such part. */
static uint8_t *locate(const struct request *request, size_t count)
{
    size_t index = request->subcommand, offset = little_endian(request->data, 2);
    if (index >= MAX_ARGUMENTS || sizes[index] == 0 || offset + count > sizes[index])
        return NULL;
    return (uint8_t *)arguments[index] + offset;
}

static enum status load(const struct request *request)
{
    size_t count = request->length - 2u;
    uint8_t *part = locate(request, count);
    if (!part)
        return STATUS_BAD_ARGUMENT;
    for (size_t i = 0; i < count; i++)
        part[i] = request->data[2 + i];
    return STATUS_OK;
}

static enum status fetch(const struct request *request)
{
    size_t count = request->data[2];
    const uint8_t *part = locate(request, count);
    return part && count <= MAX_REPLY ? reply(part, count) : STATUS_BAD_ARGUMENT;
}

static uint32_t crc32_add(uint32_t crc, const uint8_t *bytes, size_t count)
{
    while (count--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (-(crc & 1) & 0xedb88320u);
    }
    return crc;
}

/* A frame's 8-bit CRC lets one damaged frame in 256 through; this catches those too. */
static enum status checksum(const struct request *request)
{
    (void)request;
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < MAX_ARGUMENTS; i++) {
        const uint8_t *bytes =
            (const uint8_t *)(sizes[i] ? arguments[i] : (uintptr_t)&arguments[i]);
        crc = crc32_add(crc, bytes, sizes[i] ? sizes[i] : sizeof arguments[i]);
    }
    crc = ~crc;
    return reply(&crc, sizeof crc);
}

static enum status call(function *callee, const uint32_t *words, struct trigger trigger)
{
    if (!guard)
        return STATUS_BAD_ARGUMENT;
    *guard = GUARD;
    last_call.outcome = call_counted(callee, words, trigger);
    return *guard == GUARD ? STATUS_OK : STATUS_STACK_OVERFLOW;
}

static enum status set_up(const struct request *request)
{
    uint32_t chosen[MAX_ARGUMENTS] = {0};
    for (size_t i = 0; i < request->length; i++) {
        if (request->data[i] >= MAX_ARGUMENTS)
            return STATUS_BAD_ARGUMENT;
        chosen[i] = arguments[request->data[i]];
    }
    struct trigger none;
    board_trigger(0, &none);
    none.raise = none.lower;
    enum status status = call(LEAKLAB_SETUP, chosen, none);
    is_set_up = status == STATUS_OK;
    return status;
}

static enum status execute(const struct request *request)
{
    struct trigger trigger;
    if (!is_set_up)
        return STATUS_BAD_ARGUMENT;
    if (!board_trigger(little_endian(request->data + 4, 4), &trigger))
        return STATUS_BAD_DELAY;
    last_call.tag = little_endian(request->data, 4);
    return call(LEAKLAB_FUNCTION, arguments, trigger);
}

static enum status outcome(const struct request *request)
{
    (void)request;
    return reply(&last_call, sizeof last_call);
}

/* The scope times this trigger too, which shows whether both count the same clock. */
static enum status pulse(const struct request *request)
{
    (void)request;
    struct trigger trigger;
    board_trigger(0, &trigger);
    uint32_t cycles = call_counted(call_idle, arguments, trigger).cycles;
    return reply(&cycles, sizeof cycles);
}

static enum status list_commands(const struct request *request);

static const struct {
    uint8_t command, min_length, max_length;
    enum status (*handle)(const struct request *request);
} handlers[] = {
    {'v', 0, 0, version},
    {'w', 0, 0, list_commands},
    {'i', 0, 0, identify},
    {'d', 0, MAX_REQUEST, describe},
    {'l', 2, MAX_REQUEST, load},
    {'c', 0, 0, checksum},
    {'s', 0, MAX_ARGUMENTS, set_up},
    {'x', 8, 8, execute},
    {'o', 0, 0, outcome},
    {'f', 3, 3, fetch},
    {'t', 0, 0, pulse},
};
enum { HANDLERS = sizeof handlers / sizeof *handlers };

static enum status list_commands(const struct request *request)
{
    (void)request;
    uint8_t commands[HANDLERS];
    for (size_t i = 0; i < HANDLERS; i++)
        commands[i] = handlers[i].command;
    return reply(commands, HANDLERS);
}

static enum status serve(void)
{
    struct request request;
    enum status status = simpleserial_receive(&request);
    if (status != STATUS_OK)
        return status;
    for (size_t i = 0; i < HANDLERS; i++) {
        if (handlers[i].command != request.command)
            continue;
        if (request.length < handlers[i].min_length || request.length > handlers[i].max_length)
            return STATUS_BAD_LENGTH;
        return handlers[i].handle(&request);
    }
    return STATUS_UNKNOWN_COMMAND;
}

int main(void)
{
    clocked = board_start();
#ifdef LEAKLAB_CONSTRUCTORS
    extern function *const image_init_start[], *const image_init_end[];
    for (function *const *next = image_init_start; next != image_init_end; next++)
        (*next)();
#endif
    for (;;) {
        uint8_t status = (uint8_t)serve();
        simpleserial_send('e', &status, 1);
    }
}
