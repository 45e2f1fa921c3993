#include "board.h"

#include <string.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART(uart, offset) REGISTER(0x4000c000U + 0x1000U * (uart) + (offset))
#define SYSTICK_CONTROL REGISTER(0xe000e010U)
#define SYSTICK_RELOAD REGISTER(0xe000e014U)
#define INTERRUPTS_ENABLE REGISTER(0xe000e100U)
#define RESET_CONTROL REGISTER(0xe000ed0cU)

enum { UART_DATA = 0, UART_FLAGS = 0x18, UART_LINE = 0x2c, UART_CONTROL = 0x30, UART_MASK = 0x38 };
enum { RX_EMPTY = 0x10, TX_FULL = 0x20, EIGHT_BITS_FIFO = 0x70, RX_TX_ON = 0x301, ON_RX = 0x50 };
enum { UART0_IRQ = 5, UART1_IRQ = 6, FIRST_IRQ = 16, SYSTICK = 15 };
enum { CLOCK_HZ = 12500000, TICK_MS = 10 };
#define UNUSED_STACK 0x5aa5c33cU

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);
void board_start(void);

static volatile uint64_t uptime_ms;

/* Time and the UARTs */

static void on_tick(void)
{
    uptime_ms += TICK_MS;
}

uint64_t board_now_ms(void *user)
{
    (void)user;
    __asm__ volatile("cpsid i");
    uint64_t now_ms = uptime_ms;
    __asm__ volatile("cpsie i");
    return now_ms;
}

/* The interrupt is there only to end the sleep. */
static void on_uart(void)
{
    UART(BOARD_NETWORK, UART_MASK) = 0;
    UART(BOARD_CONSOLE, UART_MASK) = 0;
}

void board_put(enum board_uart uart, uint8_t byte)
{
    while (UART(uart, UART_FLAGS) & TX_FULL)
        continue;
    UART(uart, UART_DATA) = byte;
}

int board_get(enum board_uart uart, uint64_t deadline_ms)
{
    while (UART(uart, UART_FLAGS) & RX_EMPTY) {
        if (board_now_ms(NULL) >= deadline_ms)
            return -1;
        UART(uart, UART_MASK) = ON_RX;
        __asm__ volatile("wfi");
    }
    return (uint8_t)UART(uart, UART_DATA);
}

/* QEMU's board has no random source and cannot program its flash, so the host's files stand in. */

enum { HOST_OPEN = 1, HOST_CLOSE = 2, HOST_WRITE = 5, HOST_READ = 6, HOST_ERRNO = 0x13 };
enum { MODE_READ = 1, MODE_WRITE = 5, NO_SUCH_FILE = 2 };

static const char *const slot_files[] = { "slot0", "slot1" };

static int semihost(int operation, uintptr_t first, uintptr_t second, uintptr_t third)
{
    uintptr_t arguments[] = { first, second, third };
    register int r0 __asm__("r0") = operation;
    register uintptr_t *r1 __asm__("r1") = arguments;

    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* Returns how many bytes were not read or written, or -1 if the file cannot be opened. */
static int transfer(const char *path, int operation, const uint8_t *bytes, size_t len)
{
    uintptr_t mode = operation == HOST_READ ? MODE_READ : MODE_WRITE;
    int file = semihost(HOST_OPEN, (uintptr_t)path, mode, strlen(path));

    if (file < 0)
        return -1;
    int left = semihost(operation, (uintptr_t)file, (uintptr_t)bytes, len);
    semihost(HOST_CLOSE, (uintptr_t)file, 0, 0);
    return left;
}

bool board_random(void *user, uint8_t *out, size_t len)
{
    (void)user;
    return transfer("/dev/urandom", HOST_READ, out, len) == 0;
}

/* What is missing from the file reads as erased flash does. */
bool board_load(void *user, unsigned slot, uint8_t *out)
{
    (void)user;
    memset(out, 0xff, DOC_SLOT_LEN);
    return transfer(slot_files[slot], HOST_READ, out, DOC_SLOT_LEN) >= 0 ||
           semihost(HOST_ERRNO, 0, 0, 0) == NO_SUCH_FILE;
}

bool board_save(void *user, unsigned slot, const uint8_t *bytes)
{
    (void)user;
    return transfer(slot_files[slot], HOST_WRITE, bytes, DOC_SLOT_LEN) == 0;
}

/* Starting */

size_t board_stack_used(void)
{
    const uint32_t *word = bss_end;

    while (*word == UNUSED_STACK)
        word++;
    return (uintptr_t)stack_top - (uintptr_t)word;
}

void board_reset(void)
{
    RESET_CONTROL = 0x05fa0004U;
    for (;;)
        continue;
}

static void prepare_memory(void)
{
    uint32_t *stack;

    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (volatile uint32_t *word = bss_end; word < stack; word++)
        *word = UNUSED_STACK;
}

void board_start(void)
{
    prepare_memory();
    for (unsigned uart = BOARD_NETWORK; uart <= BOARD_CONSOLE; uart++) {
        UART(uart, UART_LINE) = EIGHT_BITS_FIFO;
        UART(uart, UART_CONTROL) = RX_TX_ON;
    }
    INTERRUPTS_ENABLE = 1U << UART0_IRQ | 1U << UART1_IRQ;
    SYSTICK_RELOAD = CLOCK_HZ / 1000 * TICK_MS - 1;
    SYSTICK_CONTROL = 7; /* count the CPU's clock, and interrupt */
    main();
}

union vector {
    uint32_t *stack;
    void (*handler)(void);
};

__attribute__((section(".vectors"), used)) static const union vector vectors[] = {
    { .stack = stack_top },
    { .handler = board_start },
    [SYSTICK] = { .handler = on_tick },
    [FIRST_IRQ + UART0_IRQ] = { .handler = on_uart },
    [FIRST_IRQ + UART1_IRQ] = { .handler = on_uart },
};
