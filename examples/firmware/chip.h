/* What each file in chips/ provides. */
#ifndef CHIP_H
#define CHIP_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* A reset comes here, with the stack pointer set. */
void board_start(void);

void chip_init(void);
void chip_reset(void);
uint32_t chip_uptime_ms(void);
int chip_semihost(int operation, const void *argument);

void chip_uart_put(uint8_t byte);
/* If no byte is there, sleeps until one comes or the clock ticks, and returns -1. */
int chip_uart_get(void);

#endif
