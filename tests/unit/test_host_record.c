#include <stdlib.h>
#include <string.h>

#include "src/host/local.h"
#include "tests/unit/support/support.h"

#define FOUND "000000003c"
#define NAME "00612e7400"
#define IPV4 "04c0000201"
#define IPV6 "1020010db8000000000000000000000001"

static void host_names(void **state)
{
    static const char *const good[] = { "a", "A-1.b_c.9", "a.-b", "_x" };
    static const char *const bad[] = { "",    ".",   "a.",  ".a",   "a..b",       "-a",
                                       "a b", "a;b", "*.a", "a\\b", "\xc3\xbc.de" };
    char name[DOC_HOST_NAME_MAX + 1];

    (void)state;
    for (size_t i = 0; i < sizeof good / sizeof good[0]; i++)
        assert_true(doc_host_name_is_valid(doc_text_of(good[i])));
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_false(doc_host_name_is_valid(doc_text_of(bad[i])));
    memset(name, 'a', sizeof name);
    assert_false(doc_host_name_is_valid((struct doc_text){ name, 64 }));
    name[63] = name[127] = name[191] = '.';
    assert_true(doc_host_name_is_valid((struct doc_text){ name, DOC_HOST_NAME_MAX }));
    assert_false(doc_host_name_is_valid((struct doc_text){ name, sizeof name }));
}

static void requests_keep_their_form(void **state)
{
    struct bytes mapped = from_hex("00000000000000000000ffffc0000201");
    struct bytes wire = from_hex("01001004612e742e");
    struct doc_host_request request;

    (void)state;
    doc_host_request_by_address(&request, mapped.data, mapped.len);
    assert_bytes(&request, doc_host_request_len(&request), from_hex("01010004c0000201"));
    assert_true(doc_host_request_by_name(&request, "A.t.", 16));
    assert_bytes(&request, doc_host_request_len(&request), wire);
    for (size_t len = 0; len <= wire.len; len++)
        assert_int_equal(doc_host_request_read(&request, wire.data, len), len == wire.len);
}

static void overrides_follow_a_request_of_version_1(void **state)
{
    struct bytes wire = from_hex("010000016100780a00");
    struct doc_host_request request;

    (void)state;
    assert_true(doc_host_request_by_name(&request, "a", 0));
    doc_host_request_set_overrides(&request, "x\n");
    assert_bytes(&request, doc_host_request_len(&request), wire);
    for (size_t len = DOC_HOST_REQUEST_HEADER_LEN + 1; len <= wire.len; len++) {
        assert_true(doc_host_request_read(&request, wire.data, len));
        assert_string_equal(doc_host_request_overrides(&request), len == wire.len ? "x\n" : "");
    }
}

static void records_are_checked(void **state)
{
    static const struct {
        const char *hex;
        size_t address_len;
        bool valid;
    } cases[] = {
        { FOUND NAME IPV4 IPV6, 0, true },
        { FOUND IPV6 NAME NAME, 16, true },
        { "010000003c", 0, true },
        { FOUND NAME IPV6, 4, false },
        { FOUND NAME, 0, false },
        { FOUND IPV4, 0, false },
        { FOUND IPV4 "0061", 0, false },
        { FOUND IPV4 "0000", 0, false },
        { FOUND IPV4 "00610a00", 0, false },
        { FOUND NAME "04c00002", 0, false },
        { FOUND NAME "05c000020100", 0, false },
        { "0080000000" NAME IPV4, 0, false },
        { "010000003c" NAME, 0, false },
        { "050000003c", 0, false },
        { "01000000", 0, false },
    };
    struct doc_host_request request;
    struct doc_host_record record;

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct bytes wire = from_hex(cases[i].hex);

        doc_host_request_by_name(&request, "a.t", cases[i].address_len);
        if (doc_host_record_read(&record, &request, wire.data, wire.len) != cases[i].valid)
            fail_msg("%s", cases[i].hex);
    }
}

/* On the heap and of the exact size, so that the sanitizer sees a read past the end. */
static void *damaged_copy(const void *bytes, size_t *len, uint64_t *seed)
{
    static const uint8_t likely[] = { 0, 4, 16, '\n', '\r', ' ', '#', '.', 0xef, 0xc2, 0xff, 0xfe };

    *len = 1 + next_random(seed) % *len;
    uint8_t *copy = malloc(*len);

    assert_non_null(copy);
    memcpy(copy, bytes, *len);
    for (uint32_t n = next_random(seed) % 4; n > 0; n--)
        copy[next_random(seed) % *len] = likely[next_random(seed) % sizeof likely];
    return copy;
}

static void damaged_records_have_the_items_that_they_claim(void **state)
{
    struct bytes whole = from_hex(FOUND NAME IPV4 IPV6 NAME IPV4);
    struct doc_host_request request;
    struct doc_host_record record;
    struct doc_host_item item;
    size_t accepted = 0;
    uint64_t seed = 1;

    (void)state;
    doc_host_request_by_name(&request, "a.t", 0);
    for (int i = 0; i < 20000; i++) {
        size_t len = whole.len;
        uint8_t *bytes = damaged_copy(whole.data, &len, &seed);

        if (doc_host_record_read(&record, &request, bytes, len)) {
            size_t count = 0;

            for (; doc_host_record_next(&record.items, &item); count++)
                assert_true(item.address_len || strlen(item.name.at) == item.name.len);
            assert_int_equal(count, record.name_count + record.ipv4_count + record.ipv6_count);
            accepted++;
        }
        free(bytes);
    }
    assert_in_range(accepted, 100, 19000);
}

static void damaged_hosts_files_give_valid_records(void **state)
{
    static const char whole[] = "\xef\xbb\xbf"
                                "192.0.2.1 a.t b # c\r\n::1\tb. A.T\n192.0.2.1 a.t\r";
    struct doc_host_request request;
    struct doc_host_record record;
    struct doc_text line;
    size_t answered = 0;
    uint64_t seed = 2;
    uint8_t buf[256];

    (void)state;
    doc_host_request_by_name(&request, "a.t", 0);
    for (int i = 0; i < 20000; i++) {
        size_t len = sizeof whole - 1;
        char *file = damaged_copy(whole, &len, &seed);
        struct doc_text rest = doc_text_clean(file, len);
        struct doc_host_local local = {
            .request = &request,
            .own_name = "me",
            .record = { .buf = buf, .cap = sizeof buf },
        };

        while (doc_text_next_line(&rest, &line))
            doc_host_local_offer(&local, line);
        if (doc_host_local_finish(&local)) {
            assert_true(doc_host_record_read(&record, &request, buf, local.record.len));
            answered++;
        }
        free(file);
    }
    assert_in_range(answered, 100, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_names),
        cmocka_unit_test(requests_keep_their_form),
        cmocka_unit_test(overrides_follow_a_request_of_version_1),
        cmocka_unit_test(records_are_checked),
        cmocka_unit_test(damaged_records_have_the_items_that_they_claim),
        cmocka_unit_test(damaged_hosts_files_give_valid_records),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
