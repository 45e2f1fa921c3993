/* The `dns` target's part for what stands between c-ares and its socket. */
#ifndef TESTS_FUZZ_DISGUISE_H
#define TESTS_FUZZ_DISGUISE_H

#include "tests/fuzz/fuzz.h"

/* c-ares is shown a host name in place of the question's, and the server gets the real one back. */
void check_disguise(struct piece message, const uint8_t *name);

#endif
