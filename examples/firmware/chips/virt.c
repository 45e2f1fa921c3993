/* QEMU's virt, for RV32. It polls its UART each millisecond, and takes no interrupts. */
#include "chip.h"

#define UART(offset) (*(volatile uint8_t *)(0x10000000U + (offset)))
#define TIMER_COMPARE(word) REGISTER(0x02004000U + 4 * (word))
#define TIMER(word) REGISTER(0x0200bff8U + 4 * (word))
#define RESET_CONTROL REGISTER(0x00100000U)

enum { UART_DATA = 0, UART_FIFO = 2, UART_STATUS = 5, RX_READY = 1, TX_EMPTY = 0x20 };
enum { FIFO_OF_14 = 0xc1, TICKS_PER_MS = 10000, TIMER_WAKES = 0x80 };

__asm__(".pushsection .start, \"ax\"; la sp, stack_top; j board_start; .popsection");

void chip_init(void)
{
    UART(UART_FIFO) = FIFO_OF_14;
    /* csrs mie: as a number, since older and newer assemblers want different -march for it. */
    __asm__ volatile(".insn i 0x73, 2, zero, %0, 0x304" : : "r"(TIMER_WAKES));
}

void chip_reset(void)
{
    RESET_CONTROL = 0x7777;
    for (;;)
        continue;
}

static uint64_t read_timer(void)
{
    for (;;) {
        uint32_t high = TIMER(1);
        uint32_t low = TIMER(0);

        if (high == TIMER(1))
            return (uint64_t)high << 32 | low;
    }
}

uint32_t chip_uptime_ms(void)
{
    return (uint32_t)(read_timer() / TICKS_PER_MS);
}

/* The host knows its call by the instructions around it, which must be on the same page. */
int chip_semihost(int operation, const void *argument)
{
    register int a0 __asm__("a0") = operation;
    register const void *a1 __asm__("a1") = argument;

    __asm__ volatile(".balign 16; .option push; .option norvc;"
                     "slli zero, zero, 31; ebreak; srai zero, zero, 7; .option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}

void chip_uart_put(uint8_t byte)
{
    while (!(UART(UART_STATUS) & TX_EMPTY))
        continue;
    UART(UART_DATA) = byte;
}

int chip_uart_get(void)
{
    if (UART(UART_STATUS) & RX_READY)
        return UART(UART_DATA);
    uint64_t wake = read_timer() + TICKS_PER_MS;

    TIMER_COMPARE(1) = (uint32_t)(wake >> 32);
    TIMER_COMPARE(0) = (uint32_t)wake;
    __asm__ volatile("wfi");
    return -1;
}
