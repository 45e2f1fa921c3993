#ifndef CONSOLE_H
#define CONSOLE_H

#include <stddef.h>
#include <stdint.h>

enum { CONSOLE_WORD_MAX = 256 };

/* Waits for a word, and returns `word`. */
const char *console_word(char word[CONSOLE_WORD_MAX]);
uint32_t console_number(void);

void console_print(const char *text);
void console_print_number(const char *before, uint32_t number);
void console_print_hex(const char *before, const uint8_t *bytes, size_t len);

#endif
