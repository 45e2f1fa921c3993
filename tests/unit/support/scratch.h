/* Tests that work in an empty folder of their own. */
#ifndef TESTS_SCRATCH_H
#define TESTS_SCRATCH_H

#include <stddef.h>

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)
#define scratch_test_in_memory(test)                                                               \
    cmocka_unit_test_setup_teardown(test, scratch_enter_memory, scratch_leave)

int scratch_enter(void **state);
int scratch_enter_memory(void **state); /* on tmpfs */
int scratch_leave(void **state);

/* These make the file's folder if it is missing. */
void scratch_write(const char *path, const char *text);
void scratch_write_bytes(const char *path, const void *bytes, size_t len);
/* Valid until the next call. */
const char *scratch_read(const char *path);

#endif
