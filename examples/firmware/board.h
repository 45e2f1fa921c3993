/* QEMU's lm3s6965evb, a Cortex-M3. To move to another board, replace board.c and board.ld. */
#ifndef BOARD_H
#define BOARD_H

#include <doc/doc.h>

enum board_uart { BOARD_NETWORK, BOARD_CONSOLE };

void board_put(enum board_uart uart, uint8_t byte);
/* Sleeps until a byte comes; -1 at the deadline. */
int board_get(enum board_uart uart, uint64_t deadline_ms);
uint64_t board_now_ms(void *user);

/* For struct doc_port. */
bool board_random(void *user, uint8_t *out, size_t len);
bool board_load(void *user, unsigned slot, uint8_t *out);
bool board_save(void *user, unsigned slot, const uint8_t *bytes);

/* The most that was ever on the stack since the reset, interrupts included. */
size_t board_stack_used(void);
void board_reset(void);

#endif
