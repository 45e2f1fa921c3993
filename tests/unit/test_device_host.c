/* doc_resolve_host, against a server that follows a script. tests/firmware has real gateways. */
#include "tests/unit/support/device.h"

#include <string.h>

#define NAME "0161 0474657374 00"
#define A_QUERY "0000 0100 0001 0000 0000 0000" NAME "0001 0001"
#define AAAA_QUERY "0000 0100 0001 0000 0000 0000" NAME "001c 0001"
#define PAIR_QUERY                                                                                 \
    "0000 0100 0001 0000 0000 0001" NAME "0001 0001 00 0029 04d0 00000000 0006 0014 0002 001c"
#define CBOR_A_QUERY "83 f4 190100 83 6161 6474657374 01"
#define CBOR_AAAA_QUERY "83 f4 190100 82 6161 6474657374"
#define CBOR_PAIR_QUERY "82 190100 84 6161 6474657374 01 e0"

#define IPV4 "c0000201"
#define IPV6 "20010db8000000000000000000000001"
#define A_RECORD "c00c 0001 0001 00000000 0004" IPV4
#define AAAA_RECORD "c00c 001c 0001 00000000 0010" IPV6
#define A_RESPONSE "0000 8180 0001 0001 0000 0000" NAME "0001 0001" A_RECORD
#define AAAA_RESPONSE "0000 8180 0001 0001 0000 0000" NAME "001c 0001" AAAA_RECORD
#define FORMERR "0000 8181 0000 0000 0000 0000"
#define BOTH (DOC_IPV4 | DOC_IPV6)

/* A query that must come, and its response. With no response, 4.00. */
struct turn {
    const char *query, *response;
};

static struct device d;
static const struct turn *script;
static struct bytes whole_body, pending;
static size_t largest, count;
static struct doc_address addresses[40];

static uint64_t read_clock(void *user)
{
    (void)user;
    return d.now_ms;
}

static void put_block_of(struct doc_coap_writer *w, const struct doc_coap_message *request,
                         const struct bytes *body)
{
    struct doc_coap_block block;

    assert_int_equal(doc_coap_find_block(request, DOC_COAP_BLOCK2, &block), DOC_OK);
    size_t size = DOC_COAP_BLOCK_SIZE(block.szx);
    size_t pos = block.number * size;

    block.more = body->len - pos > size;
    doc_coap_put_option(w, DOC_COAP_ETAG, "e", 1);
    doc_coap_put_uint(w, DOC_COAP_CONTENT_FORMAT,
                      body->data[0] ? DOC_FORMAT_DNS_CBOR : DOC_FORMAT_DNS);
    doc_coap_put_block(w, DOC_COAP_BLOCK2, &block);
    doc_coap_put_payload(w, body->data + pos, block.more ? size : body->len - pos);
}

static void serve(void *user, const uint8_t *datagram, size_t len)
{
    struct bytes sent, body = whole_body;
    struct doc_coap_message request;
    struct doc_coap_writer w;

    (void)user;
    memcpy(sent.data, datagram, len);
    assert_int_equal(doc_coap_parse(&request, sent.data, len), DOC_OK);
    if (script && !script->query)
        return;
    if (script) {
        assert_bytes(request.payload, request.payload_len, from_hex(script->query));
        body = from_hex(script->response ? script->response : "");
        script++;
    }
    request.header.type = DOC_COAP_ACK;
    request.header.code = body.len > 0 ? DOC_COAP_CONTENT : DOC_COAP_BAD_REQUEST;
    doc_coap_begin(&w, pending.data, sizeof pending.data, &request.header);
    if (body.len > 0)
        put_block_of(&w, &request, &body);
    pending.len = w.out.len;
    largest = pending.len > largest ? pending.len : largest;
}

static size_t receive(void *user, uint32_t wait_ms, uint8_t **datagram)
{
    size_t len = pending.len;

    (void)user;
    *datagram = pending.data;
    pending.len = 0;
    d.now_ms += len > 0 ? 0 : wait_ms;
    return len;
}

static void boot(bool cbor)
{
    device_set_up(&d);
    d.config.key = NULL;
    d.config.without_oscore = true;
    d.config.cbor = cbor;
    device_boot(&d);
}

static enum doc_status resolve(unsigned families, size_t cap, size_t room)
{
    static const struct doc_link link = { read_clock, serve, receive, NULL };

    count = room;
    largest = 0;
    return doc_resolve_host(&d.client, &link, "a.test", families, d.buffer, cap, addresses, &count);
}

/* `found` has a 4 or a 6 for each address. */
static void play(const struct turn *turns, unsigned families, enum doc_status status,
                 const char *found)
{
    script = turns;
    assert_int_equal(resolve(families, 256, 8), status);
    assert_null(script->query);
    assert_int_equal(count, strlen(found));
    for (size_t i = 0; i < count; i++) {
        assert_bytes(addresses[i].bytes, addresses[i].len, from_hex(found[i] == '4' ? IPV4 : IPV6));
        assert_int_equal(addresses[i].ttl, 60);
    }
}

#define TURNS(...) ((const struct turn[]){ __VA_ARGS__, { NULL, NULL } })

static void classic_pairs(void **state)
{
#define PAIR(answers, options)                                                                     \
    { PAIR_QUERY, "0000 8180 0001" answers "00 0029 04d0 00000000" options }
#define ONLY_A "0001 0000 0001" NAME "0001 0001" A_RECORD
    (void)state;
    boot(false);
    play(TURNS(PAIR("0002 0000 0001" NAME "0001 0001" A_RECORD AAAA_RECORD,
                    "000c 000f 0002 0003 0015 0002 001c")),
         BOTH, DOC_OK, "64");
    play(TURNS(PAIR(ONLY_A, "0006 0015 0002 001c")), BOTH, DOC_OK, "4");
    play(TURNS(PAIR(ONLY_A, "0004 0015 0000"), { AAAA_QUERY, AAAA_RESPONSE }), BOTH, DOC_OK, "64");
    play(TURNS(PAIR("0000 0000 0001" NAME "0001 0001", "0006 0015 0002 001c")), BOTH, DOC_NO_DATA,
         "");
    play(TURNS({ PAIR_QUERY, "0000 8183 0001 0000 0000 0000" NAME "0001 0001" }), BOTH, DOC_NO_NAME,
         "");
    play(TURNS({ A_QUERY, A_RESPONSE }), DOC_IPV4, DOC_OK, "4");
    play(TURNS({ AAAA_QUERY, AAAA_RESPONSE }), DOC_IPV6, DOC_OK, "6");
}

static void cbor_pairs_and_short_denials(void **state)
{
    static const struct turn aaaa = { CBOR_AAAA_QUERY, "82 198180 81 82 00 50" IPV6 };

    (void)state;
    boot(true);
    play(TURNS({ CBOR_PAIR_QUERY, "82 198180 82 82 00 44" IPV4 "83 00 181c 50" IPV6 }), BOTH,
         DOC_OK, "64");
    play(TURNS({ CBOR_PAIR_QUERY, "82 198180 81 83 00 181c 50" IPV6 }), BOTH, DOC_OK, "6");
    play(TURNS({ CBOR_PAIR_QUERY, "82 198180 80" }), BOTH, DOC_NO_DATA, "");
    play(TURNS({ CBOR_PAIR_QUERY, "82 198183 80" }), BOTH, DOC_NO_NAME, "");
    play(TURNS({ CBOR_A_QUERY, "82 198183 80" }), DOC_IPV4, DOC_NO_NAME, "");
    play(TURNS({ CBOR_PAIR_QUERY, "83 198180 83 6161 6474657374 01 81 82 00 44" IPV4 }, aaaa), BOTH,
         DOC_OK, "64");
    play(TURNS({ CBOR_PAIR_QUERY, "83 198180 82 6161 6474657374 81 82 00 50" IPV6 }, aaaa,
               { CBOR_A_QUERY, "82 198180 80" }),
         BOTH, DOC_OK, "6");
}

static void a_server_without_pairs_is_remembered(void **state)
{
    static const struct turn a = { A_QUERY, A_RESPONSE }, aaaa = { AAAA_QUERY, AAAA_RESPONSE };

    (void)state;
    boot(false);
    play(TURNS({ PAIR_QUERY, A_RESPONSE }, aaaa), BOTH, DOC_OK, "64");
    play(TURNS(aaaa, a), BOTH, DOC_OK, "64");
    for (unsigned by_coap = 0; by_coap < 2; by_coap++) {
        boot(false);
        play(TURNS({ PAIR_QUERY, by_coap ? NULL : FORMERR }, aaaa, a), BOTH, DOC_OK, "64");
        play(TURNS(aaaa, a), BOTH, DOC_OK, "64");
    }
}

static void one_family_may_fail(void **state)
{
    static const struct turn failure = { AAAA_QUERY, "0000 8182 0000 0000 0000 0000" };

    (void)state;
    boot(false);
    play(TURNS({ PAIR_QUERY, A_RESPONSE }, failure), BOTH, DOC_OK, "4");
    play(TURNS(failure, { A_QUERY, A_RESPONSE }), BOTH, DOC_OK, "4");
    play(TURNS(failure, { A_QUERY, "0000 8180 0001 0000 0000 0000" NAME "0001 0001" }), BOTH,
         DOC_SERVER_FAILED, "");

    uint64_t start_ms = d.now_ms;
    play(TURNS({ AAAA_QUERY, AAAA_RESPONSE }), BOTH, DOC_OK, "6"); /* and then silence */
    play(TURNS({ NULL, NULL }), BOTH, DOC_TIMEOUT, "");
    assert_int_equal(d.now_ms - start_ms, 2 * 60000);
}

static void append(const char *hex, unsigned times)
{
    struct bytes more = from_hex(hex);

    for (; times > 0; times--, whole_body.len += more.len)
        memcpy(whole_body.data + whole_body.len, more.data, more.len);
}

static void begin_body(bool cbor, const char *hex)
{
    boot(cbor);
    script = NULL;
    whole_body = from_hex(hex);
}

/* With every size of buffer: no datagram is larger than it, and no address is made up. */
static void try_every_buffer(size_t most)
{
    for (size_t cap = 128; cap <= sizeof d.buffer; cap++) {
        assert_int_equal(resolve(DOC_IPV6, cap, 40), DOC_OK);
        assert_in_range(largest, 1, cap < 320 ? cap : 320);
        assert_in_range(count, cap < 256 ? 1 : 5, most);
        for (size_t i = 0; i < count; i++)
            assert_bytes(addresses[i].bytes, addresses[i].len, from_hex(IPV6));
    }
}

static void the_addresses_that_fit_are_given(void **state)
{
    (void)state;
    begin_body(false, "0000 8180 0001 001e 0000 0000" NAME "001c 0001");
    append(AAAA_RECORD, 30);
    try_every_buffer(16);
    assert_int_equal(count, 16);

    begin_body(true, "82 198180 98 1e");
    append("82 00 50" IPV6, 30);
    try_every_buffer(25);
    assert_int_equal(count, 25);

    begin_body(true, "83 198180 82 6161 6474657374 81 83 00 f5 98 1e");
    append("50" IPV6, 30);
    try_every_buffer(28);
    assert_int_equal(count, 28);
}

static void a_cut_denial_is_still_one(void **state)
{
    (void)state;
    begin_body(false,
               "0000 8180 0001 0000 0001 0000" NAME "001c 0001 c00c 0010 0001 00000000 0190");
    append("00", 400);
    assert_int_equal(resolve(DOC_IPV6, 256, 1), DOC_NO_DATA);
    whole_body.data[7] = 1; /* now that record stands among the answers, and others may follow */
    assert_int_equal(resolve(DOC_IPV6, 256, 1), DOC_NO_SPACE);
}

static void a_short_list_is_shared_between_the_families(void **state)
{
    (void)state;
    for (size_t ipv4 = 0; ipv4 < 6; ipv4++) {
        for (size_t room = 1; room < 12; room++) {
            size_t ipv6_found = 0;

            begin_body(true, "82 198180 80");
            whole_body.data[4] = (uint8_t)(0x80 + ipv4 + 5);
            append("82 00 44" IPV4, (unsigned)ipv4);
            append("83 00 181c 50" IPV6, 5);
            assert_int_equal(resolve(BOTH, 512, room), DOC_OK);
            assert_int_equal(count, room < ipv4 + 5 ? room : ipv4 + 5);
            while (ipv6_found < count && addresses[ipv6_found].len == 16)
                ipv6_found++;
            assert_int_equal(count - ipv6_found, ipv4 < count / 2 ? ipv4 : count / 2);
        }
    }
}

static void bad_arguments_send_nothing(void **state)
{
    (void)state;
    begin_body(false, A_RESPONSE);
    assert_int_equal(resolve(0, 256, 1), DOC_INVALID);
    assert_int_equal(resolve(4, 256, 1), DOC_INVALID);
    assert_int_equal(resolve(BOTH, 256, 0), DOC_INVALID);
    for (size_t cap = 0; cap < 60; cap++) {
        assert_int_equal(resolve(BOTH, cap, 1), DOC_NO_SPACE);
        assert_int_equal(largest + count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(classic_pairs),
        cmocka_unit_test(cbor_pairs_and_short_denials),
        cmocka_unit_test(a_server_without_pairs_is_remembered),
        cmocka_unit_test(one_family_may_fail),
        cmocka_unit_test(the_addresses_that_fit_are_given),
        cmocka_unit_test(a_cut_denial_is_still_one),
        cmocka_unit_test(a_short_list_is_shared_between_the_families),
        cmocka_unit_test(bad_arguments_send_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
