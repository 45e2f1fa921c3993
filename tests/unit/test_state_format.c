/* Key and state files from the first release must work for ever. */
#include <limits.h>
#include <string.h>

#include "daemon/keys/state.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/support.h"

static const char *fixture(const char *name)
{
    static char path[PATH_MAX];

    text_format(path, sizeof path, "%.*s/fixtures/state-v1/%s",
                (int)(strrchr(__FILE__, '/') - __FILE__), __FILE__, name);
    return path;
}

static void kept_state_is_found_and_continued(void **state)
{
    struct oscore_keys keys = { .for_upstream = true };
    struct reservation r = { .instance = 1, .wanted = 10, .key_is_volatile = true };
    struct error error;
    char name[64];

    (void)state;
    assert_true(oscore_keys_load(&keys, fixture("sensor.device.oscore"), &error));
    assert_bytes(keys.items[0].context.sender_key, DOC_AEAD_KEY_LEN,
                 from_hex("f0910ed7295e6ad4b54fc793154302ff"));
    assert_true(state_name(&keys.items[0].context, r.name));
    text_format(name, sizeof name, "oscore/%s", r.name);
    scratch_write(name, scratch_read(fixture(name)));

    state_reserve(".", &r, 1);
    assert_true(r.ok);
    assert_false(r.was_missing);
    assert_int_equal(r.start, 70000);
    assert_non_null(strstr(scratch_read(name), "\nnext 70010\n"));
    oscore_keys_fini(&keys);
}

static void kept_psk_is_read(void **state)
{
    struct psk_keys keys = { .for_upstream = true };
    struct error error;

    (void)state;
    assert_true(psk_keys_load(&keys, fixture("sensor.device.psk"), &error));
    const struct psk *psk = psk_keys_find(&keys, "sensor");
    assert_non_null(psk);
    assert_bytes(psk->key, psk->key_len, from_hex("000102030405060708090a0b0c0d0e0f"));
    psk_keys_fini(&keys);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(kept_state_is_found_and_continued),
        cmocka_unit_test(kept_psk_is_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
