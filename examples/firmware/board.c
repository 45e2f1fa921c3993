/* What QEMU's boards share. The host stands in for the console, random source and flash. */
#include "board.h"

#include <string.h>

#include "chip.h"

enum { HOST_OPEN = 1, HOST_CLOSE = 2, HOST_WRITE = 5, HOST_READ = 6 };
enum { HOST_ERRNO = 0x13, HOST_EXIT = 0x20, NORMAL_EXIT = 0x20026 };
enum { MODE_READ = 1, MODE_WRITE = 5, NO_SUCH_FILE = 2 };
#define UNUSED_STACK 0x5aa5c33cU

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);

static const char *const slot_files[] = { "slot0", "slot1" };
static uintptr_t console_in, console_out;

/* It starts two seconds short of wrapping, so that code which cannot bear that fails at once. */
uint64_t board_now_ms(void *user)
{
    (void)user;
    return (uint32_t)(chip_uptime_ms() - 2000);
}

static int call_host(int operation, uintptr_t first, uintptr_t second, uintptr_t third)
{
    uintptr_t arguments[] = { first, second, third };

    return chip_semihost(operation, arguments);
}

void board_console_put(char c)
{
    call_host(HOST_WRITE, console_out, (uintptr_t)&c, 1);
}

/* At the end of the input, QEMU exits. */
int board_console_get(void)
{
    uint8_t c = 0;

    if (call_host(HOST_READ, console_in, (uintptr_t)&c, 1) != 0)
        call_host(HOST_EXIT, NORMAL_EXIT, 0, 0);
    return c;
}

/* Returns how many bytes were not read or written, or -1 if the file cannot be opened. */
static int transfer(const char *path, int operation, const uint8_t *bytes, size_t len)
{
    uintptr_t mode = operation == HOST_READ ? MODE_READ : MODE_WRITE;
    int file = call_host(HOST_OPEN, (uintptr_t)path, mode, strlen(path));

    if (file < 0)
        return -1;
    int left = call_host(operation, (uintptr_t)file, (uintptr_t)bytes, len);
    call_host(HOST_CLOSE, (uintptr_t)file, 0, 0);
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
           call_host(HOST_ERRNO, 0, 0, 0) == NO_SUCH_FILE;
}

bool board_save(void *user, unsigned slot, const uint8_t *bytes)
{
    (void)user;
    return transfer(slot_files[slot], HOST_WRITE, bytes, DOC_SLOT_LEN) == 0;
}

size_t board_stack_used(void)
{
    const uint32_t *word = bss_end;

    while (*word == UNUSED_STACK)
        word++;
    return (uintptr_t)stack_top - (uintptr_t)word;
}

void board_start(void)
{
    enum { OWN_FRAME_MAX = 128 };
    uintptr_t in_use = (uintptr_t)stack_top - OWN_FRAME_MAX;

    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    for (volatile uint32_t *word = bss_end; (uintptr_t)word < in_use; word++)
        *word = UNUSED_STACK;
    console_in = (uintptr_t)call_host(HOST_OPEN, (uintptr_t) ":tt", MODE_READ, 3);
    console_out = (uintptr_t)call_host(HOST_OPEN, (uintptr_t) ":tt", MODE_WRITE, 3);
    chip_init();
    main();
}
