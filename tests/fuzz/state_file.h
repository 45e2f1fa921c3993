/* The `keys` target's part for the file of sequence numbers. */
#ifndef TESTS_FUZZ_STATE_FILE_H
#define TESTS_FUZZ_STATE_FILE_H

#include "tests/fuzz/fuzz.h"

/* A refused file is left alone. Any other gives numbers above its own, and none twice. */
void check_state_file(struct piece text);
void seed_state_files(void);

#endif
