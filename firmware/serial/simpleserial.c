#include "simpleserial.h"

#include "board.h"

/* Around the data of a request: the first stuffing byte, command, subcommand, length and CRC. */
enum { REQUEST_OVERHEAD = 5, CRC_POLYNOMIAL = 0x4d };

static uint8_t frame[MAX_REQUEST + REQUEST_OVERHEAD];

static uint8_t crc8(const uint8_t *bytes, size_t count)
{
    uint8_t crc = 0;
    while (count--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++)
            crc = (uint8_t)(crc << 1 ^ (-(crc >> 7) & CRC_POLYNOMIAL));
    }
    return crc;
}

/* Returns the number of bytes before the next zero, or one more than `frame` holds. Zeros with
 * nothing before them are the host resynchronising, and are skipped. */
static size_t read_frame(void)
{
    size_t count = 0;
    for (;;) {
        uint8_t byte = board_receive();
        if (byte == 0 && count > 0)
            return count;
        if (byte != 0 && count < sizeof frame)
            frame[count] = byte;
        if (byte != 0 && count <= sizeof frame)
            count++;
    }
}

/* Each stuffed byte gives the distance to the next; the last must point at the frame's end. */
static bool unstuff(size_t count)
{
    size_t at = 0;
    while (at < count) {
        size_t distance = frame[at];
        frame[at] = 0;
        at += distance;
    }
    return at == count;
}

enum status simpleserial_receive(struct request *request)
{
    size_t count = read_frame();
    if (count > sizeof frame)
        return STATUS_BAD_LENGTH;
    if (count < REQUEST_OVERHEAD || !unstuff(count))
        return STATUS_EARLY_ZERO;
    if (frame[3] != count - REQUEST_OVERHEAD)
        return STATUS_BAD_LENGTH;
    if (crc8(frame + 1, count - 2) != frame[count - 1])
        return STATUS_BAD_CRC;
    *request = (struct request){frame[1], frame[2], frame[3], frame + 4};
    return STATUS_OK;
}

void simpleserial_send(uint8_t command, const void *data, size_t length)
{
    uint8_t reply[MAX_REPLY + 5];
    size_t end = length + 4;
    reply[0] = reply[end] = 0;
    reply[1] = command;
    reply[2] = (uint8_t)length;
    for (size_t i = 0; i < length; i++)
        reply[3 + i] = ((const uint8_t *)data)[i];
    reply[end - 1] = crc8(reply + 1, length + 2);

    for (size_t at = end, next_zero = end; at-- > 0;) {
        if (reply[at] == 0) {
            reply[at] = (uint8_t)(next_zero - at);
            next_zero = at;
        }
    }
    for (size_t i = 0; i <= end; i++)
        board_send(reply[i]);
}
