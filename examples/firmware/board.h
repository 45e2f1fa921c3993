/* What main.c needs of a board. To move to a real one, replace board.c, board.ld and chips/. */
#ifndef BOARD_H
#define BOARD_H

#include <doc/doc.h>

/* Wraps at 32 bits. */
uint64_t board_now_ms(void *user);

/* For struct doc_port. */
bool board_random(void *user, uint8_t *out, size_t len);
bool board_load(void *user, unsigned slot, uint8_t *out);
bool board_save(void *user, unsigned slot, const uint8_t *bytes);

/* RAM that a reset leaves alone, as deep sleep would. */
extern struct doc_retained board_retained;

void board_console_put(char c);
int board_console_get(void);

/* The most that was ever on the stack since the reset, interrupts included. */
size_t board_stack_used(void);

#endif
