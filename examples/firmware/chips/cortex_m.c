#include "cortex_m.h"

#define SYSTICK_CONTROL REGISTER(0xe000e010U)
#define SYSTICK_RELOAD REGISTER(0xe000e014U)
#define INTERRUPTS_ENABLE REGISTER(0xe000e100U)
#define INTERRUPTS_DISABLE REGISTER(0xe000e180U)
#define RESET_CONTROL REGISTER(0xe000ed0cU)

enum { SYSTICK = 15, FIRST_IRQ = 16, TICK_MS = 10 };

extern uint32_t stack_top[];
static volatile uint32_t uptime_ms;
static uint32_t uart_mask;

static void on_tick(void)
{
    uptime_ms += TICK_MS;
}

uint32_t chip_uptime_ms(void)
{
    return uptime_ms;
}

/* The interrupt is there only to end the sleep. */
static void on_uart(void)
{
    INTERRUPTS_DISABLE = uart_mask;
}

void cortex_m_sleep(void)
{
    __asm__ volatile("cpsid i");
    INTERRUPTS_ENABLE = uart_mask;
    __asm__ volatile("wfi; cpsie i");
}

void cortex_m_init(uint32_t clock_hz, unsigned uart_irq)
{
    uart_mask = 1U << uart_irq;
    SYSTICK_RELOAD = clock_hz / 1000 * TICK_MS - 1;
    SYSTICK_CONTROL = 7; /* count the CPU's clock, and interrupt */
}

void chip_reset(void)
{
    RESET_CONTROL = 0x05fa0004U;
    for (;;)
        continue;
}

int chip_semihost(int operation, const void *argument)
{
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;

    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

union vector {
    uint32_t *stack;
    void (*handler)(void);
};

__attribute__((section(".start"), used)) static const union vector vectors[] = {
    { .stack = stack_top },
    { .handler = board_start },
    [SYSTICK] = { .handler = on_tick },
    [FIRST_IRQ + 2] = { .handler = on_uart }, /* microbit */
    [FIRST_IRQ + 5] = { .handler = on_uart }, /* lm3s6965evb */
};
