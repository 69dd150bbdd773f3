/* SimpleSerial 2.1 framing: byte stuffing, lengths and the CRC. See docs/protocol.md. */
#ifndef LEAKLAB_SIMPLESERIAL_H
#define LEAKLAB_SIMPLESERIAL_H

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_REQUEST = 249,
    MAX_REPLY = 64, /* With its acknowledgement, this fits the smallest scope's serial buffer. */
};

/* SimpleSerial reserves the values below 0x10. */
enum status {
    STATUS_OK = 0,
    STATUS_UNKNOWN_COMMAND = 1,
    STATUS_BAD_CRC = 2,
    STATUS_BAD_LENGTH = 4,
    STATUS_EARLY_ZERO = 5,
    STATUS_BAD_ARGUMENT = 0x10,
    STATUS_NO_MEMORY = 0x11,
    STATUS_BAD_DELAY = 0x12,
    STATUS_STACK_OVERFLOW = 0x13,
};

struct request {
    uint8_t command, subcommand, length;
    const uint8_t *data; /* valid until the next request */
};

/* Wait for a frame. A zero byte always ends one, so the host can always start afresh. `request`
 * is filled only when the result is STATUS_OK. */
enum status simpleserial_receive(struct request *request);

/* Requires: length <= MAX_REPLY. */
void simpleserial_send(uint8_t command, const void *data, size_t length);

#endif
