/* QEMU's lm3s6965evb, a Cortex-M3. */
#include "cortex_m.h"

#define UART(offset) REGISTER(0x4000c000U + (offset))

enum { UART_DATA = 0, UART_FLAGS = 0x18, UART_LINE = 0x2c, UART_CONTROL = 0x30, UART_MASK = 0x38 };
enum { RX_EMPTY = 0x10, TX_FULL = 0x20, EIGHT_BITS_FIFO = 0x70, RX_TX_ON = 0x301, ON_RX = 0x50 };
enum { UART_IRQ = 5, CLOCK_HZ = 12500000 };

void chip_init(void)
{
    UART(UART_LINE) = EIGHT_BITS_FIFO;
    UART(UART_CONTROL) = RX_TX_ON;
    UART(UART_MASK) = ON_RX;
    cortex_m_init(CLOCK_HZ, UART_IRQ);
}

void chip_uart_put(uint8_t byte)
{
    while (UART(UART_FLAGS) & TX_FULL)
        continue;
    UART(UART_DATA) = byte;
}

int chip_uart_get(void)
{
    if (!(UART(UART_FLAGS) & RX_EMPTY))
        return (uint8_t)UART(UART_DATA);
    cortex_m_sleep();
    return -1;
}
