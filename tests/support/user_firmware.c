/* A user's own firmware: AES and a password check, in SimpleSerial 1.1 or, with BINARY, 2.1.
 *
 * After our bring-up, it treats the chip as vendors' libraries do. It waits for flags that our
 * images never read, writes single bytes and bits, and lowers the trigger by another register.
 */
#include <string.h>

#include "aes.c"
#include "board.h"
#include "simpleserial.h"

#define AWAIT(address, bits) while ((REGISTER(address) & (bits)) != (bits))
#define DIVISOR(clocks) ((7372800 + (clocks) * BAUD / 2) / ((clocks) * BAUD))

static struct trigger trigger;

#if defined(SAM4S)
enum { STATUS = 0x400e0614, SENT = BIT(9) };

static void start_like_a_library(void)
{
    for (int i = 0; i < 20; i++)
        (void)REGISTER(0x400e0430); /* Working out the clock rate is not waiting. */
    REGISTER(0x400e0428) = BIT(29) | 11 << 16 | 1;
    AWAIT(0x400e0468, BIT(1) | BIT(0)); /* LOCKA, MOSCXTS */
    REGISTER(0x400e0620) = DIVISOR(16);
    REGISTER(0x400e0ea0) = BIT(7); /* OWER */
    trigger.lower = (struct register_write){&REGISTER(0x400e0e38), 0};
}
#elif defined(STM32F4)
enum { STATUS = 0x40011000, SENT = BIT(6) };

static void start_like_a_library(void)
{
    *(volatile uint8_t *)0x40023802 = 5; /* HSEBYP and HSEON, again */
    REGISTER(0x42470060) = 1;            /* PLLON, through the bit band */
    AWAIT(0x40023800, BIT(25) | BIT(1)); /* PLLRDY, HSIRDY */
    REGISTER(0x40023834) |= BIT(6);
    REGISTER(0x50060800) = BIT(2);
    AWAIT(0x50060804, 1); /* A random number is ready. */
    REGISTER(0x40011008) = DIVISOR(1);
}
#else
enum { STATUS = 0x4001381c, SENT = BIT(6) };

static void start_like_a_library(void)
{
    AWAIT(0x40021000, BIT(1));
    REGISTER(0x40021000) &= ~BIT(0); /* The internal oscillator is no longer needed. */
    while (REGISTER(0x40021000) & BIT(1)) {
    }
    REGISTER(0x40021030) = 1; /* The USART runs from the system clock. */
    REGISTER(0x40013800) &= ~BIT(0);
    REGISTER(0x4001380c) = DIVISOR(1);
    REGISTER(0x40013800) |= BIT(0);
    AWAIT(STATUS, BIT(21) | BIT(22)); /* TEACK, REACK */
    trigger.lower = (struct register_write){&REGISTER(0x48000028), BIT(7) | BIT(12)};
}
#endif

static void put(uint8_t byte)
{
    board_send(byte);
    AWAIT(STATUS, SENT);
}

static void drive(struct register_write edge)
{
    *edge.address = edge.value;
}

#ifdef BINARY
#define reply simpleserial_send
#else
static void reply(uint8_t letter, const void *data, size_t length)
{
    put(letter);
    for (size_t i = 0; i < 2 * length; i++)
        put("0123456789ABCDEF"[((const uint8_t *)data)[i / 2] >> (i % 2 ? 0 : 4) & 15]);
    put('\n');
}
#endif

static uint8_t key[16], block[16];

static uint8_t compare(const uint8_t *guess)
{
    for (uint8_t i = 0; i < 16; i++)
        if (guess[i] != key[i])
            return 0x20 + i;
    return 0;
}

static uint8_t obey(uint8_t command, const uint8_t *data)
{
    uint8_t status = 0;
    if (command == 'k')
        memcpy(key, data, 16);
    if (command == 'p' || command == 'c') {
        memcpy(block, data, 16);
        drive(trigger.raise);
        if (command == 'p')
            aes_encrypt_with_table(block, key);
        else
            status = compare(block);
        drive(trigger.lower);
    }
    if (command == 'p' || command == 'q')
        reply('r', block, 16);
    return status;
}

#ifdef BINARY
static void serve(void)
{
    struct request request;
    uint8_t status = simpleserial_receive(&request);
    if (status == STATUS_OK && request.command == 'w')
        reply('r', "vwcq\1", 5);
    else if (status == STATUS_OK && request.command == 1)
        status = request.length == 16 ? obey(request.subcommand == 2 ? 'k' : 'p', request.data) : 4;
    else if (status == STATUS_OK)
        status = obey(request.command, request.data);
    reply('e', &status, 1);
}
#else
static void serve(void)
{
    static const uint8_t commands[][3] = {{'v', 0},  {'w', 0},  {'q', 0},
                                          {'k', 16}, {'p', 16}, {'c', 16}};
    uint8_t letter = board_receive(), data[16] = {0};
    for (size_t i = 0; i < sizeof commands / 3; i++) {
        if (commands[i][0] != letter)
            continue;
        for (size_t at = 0; at < 2u * commands[i][1]; at++) {
            uint8_t digit = board_receive();
            if (digit == '\n')
                return;
            data[at / 2] = (uint8_t)(data[at / 2] << 4 | ((digit & 15) + 9 * (digit > '9')));
        }
        if (board_receive() != '\n')
            return;
        if (letter == 'w')
            reply('r', commands, sizeof commands);
        uint8_t status = obey(letter, data);
        reply('z', &status, 1);
    }
}
#endif

int main(void)
{
    board_start();
    board_trigger(0, &trigger);
    start_like_a_library();
    static const uint8_t sbox[256] = {SBOX}; /* Computing it would slow every reset. */
    memcpy(table, sbox, sizeof table);
    for (const char *greeting = "hello\n"; *greeting; greeting++)
        put((uint8_t)*greeting);
    for (;;)
        serve();
}
