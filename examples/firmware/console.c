#include "console.h"

#include "board.h"

const char *console_word(char word[CONSOLE_WORD_MAX])
{
    size_t len = 0;

    for (int c; (c = board_console_get()) > ' ' || len == 0;)
        if (c > ' ' && len < CONSOLE_WORD_MAX - 1)
            word[len++] = (char)c;
    word[len] = '\0';
    return word;
}

uint32_t console_number(void)
{
    static char word[CONSOLE_WORD_MAX];
    uint32_t number = 0;

    for (const char *digit = console_word(word); *digit >= '0' && *digit <= '9'; digit++)
        number = 10 * number + (uint32_t)(*digit - '0');
    return number;
}

void console_print(const char *text)
{
    while (*text)
        board_console_put(*text++);
}

void console_print_number(const char *before, uint32_t number)
{
    uint32_t unit = 1;

    console_print(before);
    while (number / unit >= 10)
        unit *= 10;
    for (; unit > 0; unit /= 10)
        board_console_put((char)('0' + number / unit % 10));
}

void console_print_hex(const char *before, const uint8_t *bytes, size_t len)
{
    console_print(before);
    for (size_t i = 0; i < 2 * len; i++)
        board_console_put("0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15]);
}
