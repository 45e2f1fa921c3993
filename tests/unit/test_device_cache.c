#include "tests/unit/support/device.h"

static struct device d;
static uint8_t memory[401];

static int set_up(void **state)
{
    (void)state;
    device_set_up(&d);
    d.config.cache = memory + 1; /* unaligned */
    d.config.cache_size = sizeof memory - 1;
    device_boot(&d);
    return 0;
}

static void learn(const char *name, struct device_reply reply)
{
    device_start(&d, name);
    device_serve(&d, reply);
}

static bool is_cached(const char *name)
{
    device_start(&d, name);
    return device_result(&d) != DOC_AGAIN;
}

static uint32_t ttl(void)
{
    uint8_t address[4];
    struct doc_record record;

    assert_int_equal(device_result(&d), DOC_OK);
    assert_int_equal(doc_answer_next(&d.answer, address, sizeof address, &record), DOC_OK);
    return record.ttl;
}

static void an_answer_ages_and_expires(void **state)
{
    (void)state;
    learn("a.test", (struct device_reply){ .max_age = 30 });
    assert_int_equal(ttl(), 30);
    d.now_ms += 10500;
    assert_true(is_cached("A.TEST."));
    assert_int_equal(device_poll(&d).len, 0);
    assert_int_equal(ttl(), 19);
    assert_false(is_cached("b.test"));
    d.now_ms += 19500;
    assert_false(is_cached("a.test"));
}

static void a_very_long_life_is_cut_short(void **state)
{
    (void)state;
    learn("a.test", (struct device_reply){ .max_age = UINT32_MAX });
    assert_true(is_cached("a.test"));
    assert_int_equal(ttl(), UINT32_MAX / 1000);
}

static void an_expired_answer_is_revalidated(void **state)
{
    struct device_reply valid = { .code = DOC_COAP_VALID, .etag = 9, .max_age = 50 };
    struct device_request request;
    struct doc_coap_option etag;

    (void)state;
    learn("a.test", (struct device_reply){ .etag = 9 });
    assert_false(is_cached("a.test"));
    device_take_request(&d, &request);
    assert_true(doc_coap_find(&request.inner, DOC_COAP_ETAG, &etag));
    assert_bytes(etag.value, etag.len, from_hex("09"));
    device_receive(&d, device_respond(&d, &request, valid));
    assert_int_equal(ttl(), 50);
    d.now_ms += 49000;
    assert_true(is_cached("a.test"));
    assert_int_equal(ttl(), 1);
}

static void an_answer_dropped_during_revalidation_is_fetched(void **state)
{
    struct device_request request;
    struct doc_coap_option etag;
    struct doc_lookup other;
    uint8_t buffer[512];

    (void)state;
    learn("a.test", (struct device_reply){ .etag = 9 });
    device_start(&d, "a.test");
    device_take_request(&d, &request);
    doc_lookup_start(&d.client, &other, d.now_ms, "b.test", DOC_TYPE_A, buffer, sizeof buffer);
    device_serve(&d, (struct device_reply){ .max_age = 30, .addresses = 18 });
    device_receive(&d, device_respond(&d, &request,
                                      (struct device_reply){ .code = DOC_COAP_VALID, .etag = 9 }));

    device_take_request(&d, &request);
    assert_false(doc_coap_find(&request.inner, DOC_COAP_ETAG, &etag));
    device_receive(&d, device_respond(&d, &request, (struct device_reply){ .max_age = 5 }));
    assert_int_equal(ttl(), 5);
}

static void the_oldest_answers_make_room(void **state)
{
    char name[] = "a.test";

    (void)state;
    for (name[0] = 'a'; name[0] <= 'z'; name[0]++)
        learn(name, (struct device_reply){ .max_age = 30 });
    learn("larger-than-the-cache.test", (struct device_reply){ .max_age = 30, .addresses = 25 });
    assert_int_equal(ttl(), 30);
    assert_true(is_cached("z.test") && is_cached("y.test") && is_cached("x.test"));
    assert_false(is_cached("a.test") || is_cached("larger-than-the-cache.test"));
}

static void denials_are_reused_but_failures_are_not(void **state)
{
    (void)state;
    learn("none.test", (struct device_reply){ .max_age = 30, .rcode = 3 });
    learn("broken.test", (struct device_reply){ .max_age = 30, .rcode = 2 });
    assert_int_equal(device_result(&d), DOC_SERVER_FAILED);
    assert_false(is_cached("broken.test"));
    assert_true(is_cached("none.test"));
    assert_int_equal(device_result(&d), DOC_NO_NAME);
}

static void a_cached_answer_must_fit_too(void **state)
{
    (void)state;
    learn("a.test", (struct device_reply){ .max_age = 30, .addresses = 5 });
    doc_lookup_start(&d.client, &d.lookup, d.now_ms, "a.test", DOC_TYPE_A, d.buffer, 100);
    assert_int_equal(device_result(&d), DOC_NO_SPACE);
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_answer_ages_and_expires),
        TEST(a_very_long_life_is_cut_short),
        TEST(an_expired_answer_is_revalidated),
        TEST(an_answer_dropped_during_revalidation_is_fetched),
        TEST(the_oldest_answers_make_room),
        TEST(denials_are_reused_but_failures_are_not),
        TEST(a_cached_answer_must_fit_too),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
