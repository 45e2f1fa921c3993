#include "tests/unit/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct bytes from_hex(const char *hex)
{
    struct bytes out = { .len = 0 };

    while (*hex) {
        if (*hex == ' ') {
            hex++;
            continue;
        }
        char pair[3] = { hex[0], hex[1], 0 };

        assert_true(hex[1] && out.len < sizeof out.data);
        out.data[out.len++] = (uint8_t)strtoul(pair, NULL, 16);
        hex += 2;
    }
    return out;
}

void assert_bytes(const void *got, size_t got_len, struct bytes want)
{
    assert_int_equal(got_len, want.len);
    assert_memory_equal(got, want.data, want.len);
}

json_object *shared_json(const char *path)
{
    char full[4096];

    (void)snprintf(full, sizeof full, "%s/%s", SHARED_DIR, path);
    json_object *object = json_object_from_file(full);

    if (!object && getenv("CI"))
        fail_msg("CI needs ../shared/%s", path);
    if (!object) {
        print_message("../shared/%s is absent\n", path);
        skip();
    }
    return object;
}

const char *json_text(json_object *object, const char *key)
{
    return json_object_get_string(json_object_object_get(object, key));
}

struct bytes json_hex(json_object *object, const char *key)
{
    const char *hex = json_text(object, key);

    return from_hex(hex ? hex : "");
}

json_object *json_find_id(json_object *array, const char *id)
{
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        json_object *item = json_object_array_get_idx(array, i);

        if (strcmp(json_text(item, "id"), id) == 0)
            return item;
    }
    fail_msg("no vector %s", id);
    return NULL;
}

uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*seed >> 32);
}
