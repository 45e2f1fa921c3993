/* cmocka, and what the unit tests share. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <json.h>

/* cmocka's macro would hide the daemon's function of that name. */
#undef fail
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

struct bytes {
    uint8_t data[4096];
    size_t len;
};

struct bytes from_hex(const char *hex);
void assert_bytes(const void *got, size_t got_len, struct bytes want);

/* Reads a JSON file under ../shared. Without it the test is skipped, or fails in CI. */
json_object *shared_json(const char *path);
const char *json_text(json_object *object, const char *key); /* NULL if absent */
struct bytes json_hex(json_object *object, const char *key); /* empty if absent */
json_object *json_find_id(json_object *array, const char *id);

/* A seeded generator, so that a failing property test fails again. */
uint32_t next_random(uint64_t *seed);

#endif
