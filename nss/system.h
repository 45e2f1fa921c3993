/* The clock and the daemon's folder. None of these makes a system call. */
#ifndef NSS_SYSTEM_H
#define NSS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* CLOCK_BOOTTIME, as in the shared table. */
uint64_t clock_ms(void);

const char *runtime_folder(void);
/* False if it does not fit. */
bool join_path(char *out, size_t cap, const char *folder, const char *name);

#endif
