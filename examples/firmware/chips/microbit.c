/* QEMU's microbit, a Cortex-M0 with 16 kB of RAM. Unlike the real nRF51, it has a SysTick. */
#include "cortex_m.h"

#define UART(offset) REGISTER(0x40002000U + (offset))

enum { UART_START_RX = 0, UART_START_TX = 8, UART_RECEIVED = 0x108, UART_SENT = 0x11c };
enum { UART_INTERRUPTS = 0x304, UART_ENABLE = 0x500, UART_RX = 0x518, UART_TX = 0x51c };
enum { UART_ON = 4, ON_RX = 4, UART_IRQ = 2, CLOCK_HZ = 16000000 };

void chip_init(void)
{
    UART(UART_ENABLE) = UART_ON;
    UART(UART_START_RX) = 1;
    UART(UART_START_TX) = 1;
    UART(UART_INTERRUPTS) = ON_RX;
    cortex_m_init(CLOCK_HZ, UART_IRQ);
}

void chip_uart_put(uint8_t byte)
{
    UART(UART_SENT) = 0;
    UART(UART_TX) = byte;
    while (!UART(UART_SENT))
        continue;
}

int chip_uart_get(void)
{
    if (UART(UART_RECEIVED)) {
        UART(UART_RECEIVED) = 0;
        return (uint8_t)UART(UART_RX);
    }
    cortex_m_sleep();
    return -1;
}
