/* For the Cortex-M chips. */
#ifndef CORTEX_M_H
#define CORTEX_M_H

#include "chip.h"

void cortex_m_init(uint32_t clock_hz, unsigned uart_irq);
/* Until the UART's interrupt or the next tick. */
void cortex_m_sleep(void);

#endif
