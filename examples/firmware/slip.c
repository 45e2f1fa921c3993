#include "slip.h"

#include "chip.h"

enum { END = 0xc0, ESCAPE = 0xdb, ESCAPED_END = 0xdc, ESCAPED_ESCAPE = 0xdd };

/* A frame may arrive across several calls. There is room for a block of 256 bytes. */
static uint8_t frame[320];
static size_t frame_len;
static bool escaped;

void slip_send(void *user, const uint8_t *datagram, size_t len)
{
    (void)user;
    chip_uart_put(END);
    for (size_t i = 0; i < len; i++) {
        uint8_t byte = datagram[i];

        if (byte == END || byte == ESCAPE) {
            chip_uart_put(ESCAPE);
            byte = byte == END ? ESCAPED_END : ESCAPED_ESCAPE;
        }
        chip_uart_put(byte);
    }
    chip_uart_put(END);
}

static void take(uint8_t byte)
{
    if (byte != ESCAPE) {
        if (escaped)
            byte = byte == ESCAPED_END ? END : ESCAPE;
        if (frame_len < sizeof frame)
            frame[frame_len] = byte;
        frame_len++;
    }
    escaped = byte == ESCAPE && !escaped;
}

size_t slip_receive(void *user, uint32_t wait_ms, uint8_t **datagram)
{
    uint32_t start_ms = chip_uptime_ms();

    (void)user;
    for (int byte; (byte = chip_uart_get()) != END;) {
        if (byte >= 0)
            take((uint8_t)byte);
        if (chip_uptime_ms() - start_ms >= wait_ms)
            return 0;
    }
    size_t len = frame_len;
    frame_len = 0;
    escaped = false;
    *datagram = frame;
    return len <= sizeof frame ? len : 0; /* a part of a datagram is worse than none */
}
