#include "tests/unit/support/support.h"

#include <string.h>

#include "daemon/listen/dns_message.h"
#include "daemon/resolve/clean.h"
#include "src/dns/builder.h"

/* The question is "a." of type A. */
#define RESPONSE(flags, counts) "1234" flags "0001" counts "016100 0001 0001"
#define ADDRESS(owner, ttl) owner "0001 0001" ttl "0004 c0000201"
#define CNAME(owner, target) owner "0005 0001 0000003c 0003" target
#define SOA(owner, ttl, minimum)                                                                   \
    owner "0006 0001" ttl "0016 00 00 00000001 00000001 00000001 00000001" minimum

static bool clean(struct clean_answer *out, const struct bytes *response, bool dnssec_ok)
{
    struct raw_answer raw = { response->data, response->len, .trusted = true };
    struct doc_dns_question question;
    struct cache_key key;

    if (doc_dns_validate(response->data, response->len) != DOC_OK ||
        !doc_dns_get_question(response->data, response->len, &question))
        return false;
    cache_key_init(&key, &question, dnssec_ok, false);
    clean_answer(out, &key, &raw);
    return true;
}

static void verdicts_and_lifetimes(void **state)
{
    static const struct {
        const char *name, *hex;
        enum clean_verdict verdict;
        uint32_t ttl_s;
    } cases[] = {
        { "the smallest TTL counts",
          RESPONSE("8180", "0002 0000 0000") CNAME("c00c", "016200") ADDRESS("016200", "00000100"),
          VERDICT_COMPLETE, 60 },
        { "but not that of a dropped record",
          RESPONSE("8180", "0002 0000 0000") ADDRESS("016200", "00000001")
              ADDRESS("c00c", "00000100"),
          VERDICT_COMPLETE, 256 },
        { "a TTL with its top bit set",
          RESPONSE("8180", "0001 0000 0000") ADDRESS("c00c", "80000001"), VERDICT_COMPLETE, 0 },
        { "a SOA with a short TTL",
          RESPONSE("8183", "0000 0001 0000") SOA("00", "00000005", "00000100"), VERDICT_COMPLETE,
          5 },
        { "a denial for ever", RESPONSE("8180", "0000 0001 0000") SOA("00", "7fffffff", "7fffffff"),
          VERDICT_COMPLETE, TTL_MAX_S },
        { "the SOA of another zone",
          RESPONSE("8183", "0000 0001 0000") SOA("016200", "00000100", "00000100"),
          VERDICT_COMPLETE, 0 },
        { "a chain that leaves the zone",
          RESPONSE("8400", "0001 0001 0000") CNAME("c00c", "016200")
              SOA("c00c", "00000100", "00000100"),
          VERDICT_DANGLING, 0 },
        { "a CNAME to itself", RESPONSE("8180", "0001 0000 0000") CNAME("c00c", "014100"),
          VERDICT_LOOP, 0 },
        { "TC", RESPONSE("8380", "0000 0000 0000"), VERDICT_UNUSABLE, 0 },
        { "another OPCODE", RESPONSE("a180", "0000 0000 0000"), VERDICT_UNUSABLE, 0 },
        { "REFUSED", RESPONSE("8185", "0000 0000 0000"), VERDICT_ERROR, 0 },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes response = from_hex(cases[i].hex);
        struct clean_answer got = { 0 };

        if (!clean(&got, &response, false) || got.verdict != cases[i].verdict ||
            got.ttl_s != cases[i].ttl_s)
            fail_msg("%s: verdict %d, TTL %u", cases[i].name, got.verdict, got.ttl_s);
    }
}

static enum clean_verdict verdict_on_chain(uint8_t links, size_t records)
{
    static uint8_t message[DOC_DNS_MESSAGE_MAX];
    struct doc_dns_question question = { "\1a", DOC_DNS_A, DOC_DNS_CLASS_IN };
    uint8_t owner[] = "\1a", data[4] = "\1b";
    struct doc_dns_builder builder;
    struct clean_answer answer;
    struct cache_key key;

    doc_dns_build_begin(&builder, message, sizeof message, 0, DOC_DNS_QR);
    doc_dns_build_question(&builder, &question);
    for (size_t i = 0; i < records; i++) {
        bool is_link = i < links;
        struct doc_dns_new_record record = {
            owner, is_link ? DOC_DNS_CNAME : DOC_DNS_A, DOC_DNS_CLASS_IN, 60, data, is_link ? 3 : 4
        };

        doc_dns_build_record(&builder, DOC_DNS_ANSWER, &record);
        if (is_link)
            owner[1] = data[1]++;
    }
    assert_false(builder.writer.failed);
    cache_key_init(&key, &question, false, false);
    clean_answer(&answer, &key,
                 &(struct raw_answer){ .message = message, .len = builder.writer.len });
    return answer.verdict;
}

static void a_huge_answer_may_have_only_a_short_chain(void **state)
{
    (void)state;
    assert_int_equal(verdict_on_chain(16, 512), VERDICT_COMPLETE);
    assert_int_equal(verdict_on_chain(16, 513), VERDICT_LOOP);
    assert_int_equal(verdict_on_chain(2, 4000), VERDICT_COMPLETE);
    assert_int_equal(verdict_on_chain(3, 4000), VERDICT_LOOP);
}

static void assert_fits_a_classic_reply(const struct clean_answer *answer)
{
    struct client_query client = { .has_question = true, .has_edns = true };
    uint8_t reply[512];

    assert_true(doc_dns_get_question(answer->message, answer->len, &client.question));

    struct answer failed = { answer->message, answer->len, { .failure = FAILURE_TIMEOUT } };
    size_t len = client_query_reply(&client, &failed, reply, sizeof reply);

    assert_int_equal(doc_dns_validate(reply, len), DOC_OK);
}

/* A stub cleans what its gateway has cleaned, so the second time must change nothing. */
static void assert_stays_clean(const struct clean_answer *answer, bool dnssec_ok)
{
    struct bytes first = { .len = answer->len };
    struct clean_answer second = { 0 };
    struct doc_dns_record opt;

    assert_true(answer->len <= sizeof first.data);
    assert_false(doc_dns_find_opt(answer->message, answer->len, &opt));
    memcpy(first.data, answer->message, answer->len);
    assert_true(clean(&second, &first, dnssec_ok));
    assert_int_equal(second.verdict, VERDICT_COMPLETE);
    assert_bytes(second.message, second.len, first);
}

static void mutated_real_answers_come_out_valid(void **state)
{
    json_object *file = shared_json("data/real-answers.json");
    json_object *exchanges = json_object_object_get(file, "exchanges");
    uint64_t seed = 1;
    unsigned complete = 0;

    (void)state;
    for (size_t i = 0; i < json_object_array_length(exchanges); i++) {
        const struct bytes real = json_hex(json_object_array_get_idx(exchanges, i), "response");

        for (unsigned round = 0; round < 200; round++) {
            struct bytes response = real;
            struct clean_answer answer;

            for (unsigned n = 0; n < round % 4; n++)
                response.data[next_random(&seed) % real.len] = (uint8_t)(next_random(&seed) % 64);
            if (!clean(&answer, &response, round % 3) || answer.verdict != VERDICT_COMPLETE)
                continue;
            complete++;
            assert_fits_a_classic_reply(&answer);
            assert_stays_clean(&answer, round % 3);
        }
    }
    assert_true(complete > 5000);
    json_object_put(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verdicts_and_lifetimes),
        cmocka_unit_test(a_huge_answer_may_have_only_a_short_chain),
        cmocka_unit_test(mutated_real_answers_come_out_valid),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
