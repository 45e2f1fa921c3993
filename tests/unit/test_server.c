/* The core's server side, on a fake clock. */
#include <string.h>

#include "src/dns/builder.h"
#include "src/exchange/exchange.h"
#include "src/server/guard.h"
#include "tests/unit/support/support.h"

#include "daemon/gateway/question.h"

static const struct doc_coap_header header = { .token_len = 2, .token = { 1, 2 } };

struct pair {
    struct doc_oscore_context device, gateway;
    struct doc_guard guard;
    struct doc_arrival arrival;
};

static struct pair new_pair(void)
{
    struct doc_oscore_params params = {
        .master_secret = (const uint8_t *)"secret",
        .master_secret_len = 6,
        .sender_id = { 1, { 7 } },
    };
    struct pair pair = { .guard.secret = { 1 }, .arrival = { { 192, 0, 2, 1 }, 1000 } };

    assert_int_equal(doc_oscore_derive(&pair.device, &params), DOC_OK);
    params.recipient_id = params.sender_id;
    params.sender_id.len = 0;
    assert_int_equal(doc_oscore_derive(&pair.gateway, &params), DOC_OK);
    return pair;
}

static enum doc_verdict admit(struct pair *pair, struct bytes *wire,
                              struct doc_protection *protection, struct doc_coap_message *inner)
{
    struct doc_coap_message outer;
    struct doc_oscore_option option;

    assert_int_equal(doc_coap_parse(&outer, wire->data, wire->len), DOC_OK);
    assert_true(doc_guard_read_option(&outer, &option));
    *protection = (struct doc_protection){ &pair->gateway, { option.kid, option.piv }, { 0 } };
    return doc_guard_admit(&pair->guard, &pair->gateway, &protection->request, &pair->arrival,
                           &outer, inner);
}

/* challenge may be NULL. */
static enum doc_verdict verdict_on(struct pair *pair, uint64_t sequence,
                                   const struct doc_response *challenge)
{
    struct doc_endpoint endpoint = { .method = DOC_COAP_FETCH, .oscore = &pair->device };
    struct doc_exchange x = { .endpoint = &endpoint, .request = header.token, .request_len = 2 };
    struct doc_protection protection;
    struct doc_coap_message inner;
    struct doc_attempt attempt;
    struct bytes wire;

    if (challenge) {
        memcpy(endpoint.echo, challenge->echo, DOC_ECHO_LEN);
        endpoint.echo_len = DOC_ECHO_LEN;
    }
    assert_int_equal(
        doc_exchange_write(&x, &header, sequence, wire.data, sizeof wire.data, &wire.len, &attempt),
        DOC_OK);
    return admit(pair, &wire, &protection, &inner);
}

static void recovery_serves_each_fresh_request_once(void **state)
{
    static const struct {
        const char *name;
        uint64_t sequence;
        bool echo;
        enum doc_verdict want;
    } steps[] = {
        { "first", 10, false, DOC_VERDICT_DOUBTFUL },
        { "still unknown", 11, false, DOC_VERDICT_DOUBTFUL },
        { "recovers", 15, true, DOC_VERDICT_ECHOED },
        { "its replay", 15, true, DOC_VERDICT_REPLAYED },
        { "overtaken, with Echo", 13, true, DOC_VERDICT_ECHOED },
        { "its replay", 13, true, DOC_VERDICT_REPLAYED },
        { "overtaken, without", 12, false, DOC_VERDICT_DOUBTFUL },
        { "from before the start", 9, false, DOC_VERDICT_REPLAYED },
        { "later", 20, false, DOC_VERDICT_NEW },
        { "the same Echo again", 16, true, DOC_VERDICT_ECHOED },
        { "which reset nothing", 20, false, DOC_VERDICT_REPLAYED },
        { "far ahead", 5000, false, DOC_VERDICT_NEW },
        { "behind the window", 17, true, DOC_VERDICT_REPLAYED },
    };
    struct pair pair = new_pair();
    struct doc_response challenge = doc_guard_challenge(&pair.guard, &pair.arrival);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (verdict_on(&pair, steps[i].sequence, steps[i].echo ? &challenge : NULL) !=
            steps[i].want)
            fail_msg("step %zu: %s", i, steps[i].name);
}

static void echo_is_bound_to_guard_address_and_time(void **state)
{
    struct pair pairs[] = { new_pair(), new_pair(), new_pair(), new_pair() };
    struct doc_response challenge = doc_guard_challenge(&pairs[0].guard, &pairs[0].arrival);

    (void)state;
    pairs[0].arrival.now_ms += DOC_GUARD_ECHO_PERIOD_MS;
    pairs[1].arrival.now_ms += 2 * DOC_GUARD_ECHO_PERIOD_MS;
    pairs[2].arrival.address[15] ^= 1;
    pairs[3].guard.secret[15] ^= 1;
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_int_equal(verdict_on(&pairs[i], 0, &challenge),
                         i == 0 ? DOC_VERDICT_ECHOED : DOC_VERDICT_DOUBTFUL);
}

static void forgery_leaves_the_window_alone(void **state)
{
    struct pair pair = new_pair();
    struct doc_response challenge = doc_guard_challenge(&pair.guard, &pair.arrival);

    (void)state;
    assert_int_equal(verdict_on(&pair, 0, &challenge), DOC_VERDICT_ECHOED);
    pair.device.sender_key[0] ^= 1;
    assert_int_equal(verdict_on(&pair, 9000, NULL), DOC_VERDICT_FORGED);
    pair.device.sender_key[0] ^= 1;
    assert_int_equal(verdict_on(&pair, 1, NULL), DOC_VERDICT_NEW);
}

/* Replaces a request by the response to it. */
static void serve(struct pair *pair, struct bytes *wire, const struct doc_representation *content)
{
    struct doc_response response = doc_guard_challenge(&pair->guard, &pair->arrival);
    struct doc_protection protection;
    struct doc_coap_message inner;
    struct doc_request request;

    if (admit(pair, wire, &protection, &inner) == DOC_VERDICT_DOUBTFUL) {
        protection.own_piv.len = 1;
    } else {
        assert_int_equal(doc_request_read(&request, &inner), 0);
        assert_int_equal(doc_request_check_options(&request), 0);
        assert_int_equal(doc_request_check_dns(&request), 0);
        assert_true(doc_request_has_path(&request, "/a/b%20c"));

        struct doc_selection selection = doc_selection_of(&request);

        response = doc_response_select(&selection, content);
    }
    wire->len = doc_response_write(&response, &header, &protection, wire->data, sizeof wire->data);
}

static void run_exchange(struct doc_exchange *x, struct pair *pair,
                         const struct doc_representation *content, uint64_t *sequence)
{
    enum doc_status status = DOC_AGAIN;

    while (status == DOC_AGAIN) {
        struct doc_coap_message response;
        struct doc_attempt attempt;
        struct bytes wire;

        assert_int_equal(doc_exchange_write(x, &header, (*sequence)++, wire.data, sizeof wire.data,
                                            &wire.len, &attempt),
                         DOC_OK);
        serve(pair, &wire, content);
        assert_int_equal(doc_coap_parse(&response, wire.data, wire.len), DOC_OK);
        status = doc_exchange_read(x, &attempt, &response);
    }
    assert_int_equal(status, DOC_OK);
}

static void our_client_gets_any_body_in_any_block_size(void **state)
{
    struct pair pair = new_pair();
    uint64_t seed = 1;
    uint64_t sequence = 0;

    (void)state;
    for (unsigned round = 0; round < 70; round++) {
        struct bytes body = { .len = round % 2 ? 1 + next_random(&seed) % 2500 : 1024 };
        struct doc_representation content = { body.data, body.len, DOC_FORMAT_DNS, round, { 0 } };
        struct doc_endpoint endpoint = { .path = "/a/b%20c", .method = DOC_COAP_FETCH };
        uint8_t got[2500];
        const struct doc_exchange fresh = {
            .endpoint = &endpoint,
            .request = header.token,
            .request_len = 2,
            .request_format = DOC_FORMAT_DNS,
            .body = got,
            .body_cap = sizeof got,
        };
        struct doc_exchange x = fresh;
        struct doc_exchange again = fresh;

        endpoint.oscore = &pair.device;
        endpoint.block_size = (uint16_t)(16 << round % 7);
        for (size_t i = 0; i < body.len; i++)
            body.data[i] = (uint8_t)next_random(&seed);
        doc_representation_tag(&content);
        run_exchange(&x, &pair, &content, &sequence);
        assert_bytes(got, x.body_len, body);
        again.cached = x.etag;
        run_exchange(&again, &pair, &content, &sequence);
        assert_int_equal(again.code, DOC_COAP_VALID);
        assert_int_equal(again.max_age, round);
    }
}

/* Two CNAMEs, whose names sort backwards, and then one MX record for each letter. */
static struct bytes chain_with(const char *letters)
{
    static const uint8_t names[][4] = { "\1z", "\1y", "\1x" };
    struct doc_dns_question question = { "\1z", DOC_DNS_MX, DOC_DNS_CLASS_IN };
    struct doc_dns_builder b;
    struct bytes msg;

    doc_dns_build_begin(&b, msg.data, sizeof msg.data, 0, DOC_DNS_QR);
    doc_dns_build_question(&b, &question);
    for (size_t i = 0; i < 2; i++)
        doc_dns_build_record(&b, DOC_DNS_ANSWER,
                             &(struct doc_dns_new_record){ names[i], DOC_DNS_CNAME,
                                                           DOC_DNS_CLASS_IN, 60, names[i + 1], 3 });
    for (; *letters; letters++) {
        const uint8_t data[] = { 0, 1, 1, (uint8_t)*letters, 2, 'm', 'x', 0 };

        doc_dns_build_record(&b, DOC_DNS_ANSWER,
                             &(struct doc_dns_new_record){ names[2], DOC_DNS_MX, DOC_DNS_CLASS_IN,
                                                           60, data, sizeof data });
    }
    msg.len = b.writer.len;
    return msg;
}

static void sorting_undoes_any_shuffle_and_keeps_the_chain(void **state)
{
    char letters[] = "abcdefghijklmnopqrstuvw";
    struct bytes want = chain_with(letters);
    struct doc_dns_record scratch[sizeof letters];
    uint8_t out[1024];
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 100; round++) {
        size_t other = next_random(&seed) % strlen(letters);
        char first = letters[0];

        letters[0] = letters[other];
        letters[other] = first;

        struct bytes msg = chain_with(letters);
        size_t len =
            doc_representation_sort(msg.data, msg.len, scratch, COUNT_OF(scratch), out, sizeof out);

        assert_bytes(out, len, want);
        assert_int_equal(doc_representation_sort(msg.data, msg.len, scratch, 2, out, sizeof out),
                         want.len);
        assert_int_equal(doc_representation_sort(msg.data, msg.len, scratch, 2, out, len - 1), 0);
    }
}

/* answer may be NULL. */
static struct doc_representation represent(struct bytes query, const struct bytes *answer)
{
    struct question question;
    struct error error;
    struct answer resolved = { .message = answer ? answer->data : NULL };

    resolved.len = answer ? answer->len : 0;
    assert_true(
        question_read(&question, query.data, query.len, DOC_FORMAT_DNS, DOC_FORMAT_DNS, &error));
    assert_int_equal(question.dns.refusal == DOC_DNS_NOERROR, answer != NULL);
    return question_represent(&question, answer ? &resolved : NULL, &(struct client_lookup){ 0 },
                              TTL_SUBTRACT, TTLS_OWN);
}

static struct bytes query_for(struct bytes response)
{
    doc_store_u16(response.data + 2,
                  doc_load_u16(response.data + 2) & (DOC_DNS_OPCODE_MASK | DOC_DNS_RD));
    return response;
}

static void rfc_9953_request(void **state)
{
    json_object *vectors = shared_json("vectors/doc-rfc9953.json");
    struct bytes query = json_hex(json_object_object_get(vectors, "query"), "wire");
    struct bytes options = from_hex("c20229520229");
    struct doc_coap_message m = {
        { .code = DOC_COAP_FETCH }, options.data, options.len, query.data, query.len
    };
    struct doc_request request;
    struct question question;
    struct error error;

    (void)state;
    assert_int_equal(doc_request_read(&request, &m), 0);
    assert_int_equal(doc_request_check_dns(&request), 0);
    assert_true(doc_request_has_path(&request, "/"));
    assert_true(question_read(&question, query.data, query.len, doc_request_query_format(&request),
                              doc_request_answer_format(&request), &error));
    assert_string_equal((const char *)question.dns.question.name, "\7example\3org");
    assert_int_equal(question.dns.question.type, DOC_DNS_AAAA);

    options.data[2]++;
    assert_int_equal(doc_request_read(&request, &m), 0);
    assert_int_equal(doc_request_check_dns(&request), DOC_COAP_UNSUPPORTED_FORMAT);
    json_object_put(vectors);
}

static void rfc_9953_responses(void **state)
{
    json_object *vectors = shared_json("vectors/doc-rfc9953.json");
    json_object *responses = json_object_object_get(vectors, "responses");
    json_object *noerror = json_find_id(responses, "noerror");
    struct bytes nxdomain = json_hex(json_find_id(responses, "nxdomain"), "wire");
    struct bytes notimp = json_hex(json_find_id(responses, "notimp-update"), "wire");
    struct bytes query = json_hex(json_object_object_get(vectors, "query"), "wire");
    struct bytes answer = json_hex(noerror, "wire");
    struct bytes want = answer;
    uint32_t ttl = (uint32_t)json_object_get_int(json_object_object_get(noerror, "ttl_at_client"));
    struct doc_representation got = represent(query_for(nxdomain), &nxdomain);

    (void)state;
    assert_bytes(got.body, got.len, nxdomain);
    assert_int_equal(got.max_age, 0);
    got = represent(query_for(notimp), NULL);
    assert_bytes(got.body, got.len, notimp);

    /* The example splits the TTL anyhow; the algorithm that the RFC recommends moves all of it. */
    doc_store_u32(answer.data + query.len + 6, ttl);
    doc_store_u32(want.data + query.len + 6, 0);
    query.data[3] |= DOC_DNS_AD;
    got = represent(query, &answer);
    assert_bytes(got.body, got.len, want);
    assert_int_equal(got.max_age, ttl);
    json_object_put(vectors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recovery_serves_each_fresh_request_once),
        cmocka_unit_test(echo_is_bound_to_guard_address_and_time),
        cmocka_unit_test(forgery_leaves_the_window_alone),
        cmocka_unit_test(our_client_gets_any_body_in_any_block_size),
        cmocka_unit_test(sorting_undoes_any_shuffle_and_keeps_the_chain),
        cmocka_unit_test(rfc_9953_request),
        cmocka_unit_test(rfc_9953_responses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
