/* What the core's server makes of a request. The hex of one is its code, options and payload. */
#include "tests/unit/support/support.h"

#include <string.h>

#include "src/coap/uri.h"
#include "src/server/links.h"
#include "src/server/response.h"

#define SIXTEEN "000102030405060708090a0b0c0d0e0f"

static struct bytes wire;

static uint8_t read_hex(struct doc_request *request, const char *hex)
{
    wire = from_hex(hex);
    struct doc_coap_message m = { .header.code = wire.data[0] };

    assert_int_equal(doc_coap_parse_body(&m, wire.data + 1, wire.len - 1), DOC_OK);
    return doc_request_read(request, &m);
}

static struct doc_request request_of(const char *hex)
{
    struct doc_request request;

    assert_int_equal(read_hex(&request, hex), 0);
    return request;
}

static struct doc_request get(const char *uri)
{
    struct doc_coap_writer w = { .out = { wire.data, sizeof wire.data, 0, false } };
    struct doc_request request;

    doc_coap_put_path(&w, uri);
    doc_coap_put_query(&w, uri);
    struct doc_coap_message m = { { .code = DOC_COAP_GET }, wire.data, w.out.len, NULL, 0 };

    assert_int_equal(doc_request_read(&request, &m), 0);
    return request;
}

static void requests_are_refused_with_the_right_code(void **state)
{
    static const struct {
        const char *name, *hex;
        uint8_t want;
    } cases[] = {
        { "FETCH", "05 c20229", 0 },
        { "POST in dns+cbor, accepting classic", "02 c135 520229", 0 },
        { "GET with host, port, path and query", "01 3161 4101 4161 4161", 0 },
        { "unknown elective option", "01 20", 0 },
        { "later block without the question", "05 d10a10", 0 },
        { "later block with the question's end", "05 d10a10 4110 ff aa", 0 },
        { "whole Block1", "05 c135 d10208 ff" SIXTEEN, 0 },
        { "short Block1 with more", "05 c135 d10208 ff aa", DOC_COAP_BAD_REQUEST },
        { "long last Block1", "05 c135 d002 ff aa" SIXTEEN, DOC_COAP_BAD_REQUEST },
        { "Block1 of 2048", "05 d10e07", DOC_COAP_BAD_REQUEST },
        { "Block2 of 2048", "05 d10a07", DOC_COAP_BAD_REQUEST },
        { "unknown critical option", "01 10", DOC_COAP_BAD_OPTION },
        { "two hosts", "01 3161 0162", DOC_COAP_BAD_OPTION },
        { "two ports", "01 7101 0102", DOC_COAP_BAD_OPTION },
        { "long port", "01 73010203", DOC_COAP_BAD_OPTION },
        { "Proxy-Uri", "01 d11661", DOC_COAP_PROXYING_NOT_SUPPORTED },
        { "Proxy-Scheme", "01 d11a61", DOC_COAP_PROXYING_NOT_SUPPORTED },
        { "PUT", "03 c20229", DOC_COAP_METHOD_NOT_ALLOWED },
        { "no format", "05 ff aa", DOC_COAP_UNSUPPORTED_FORMAT },
        { "later block with no format", "05 d10a10 ff aa", DOC_COAP_UNSUPPORTED_FORMAT },
        { "accepts text", "05 c20229 50", DOC_COAP_NOT_ACCEPTABLE },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct doc_request request;
        uint8_t code = read_hex(&request, cases[i].hex);

        code = code ? code : doc_request_check_options(&request);
        code = code ? code : doc_request_check_dns(&request);
        if (code != cases[i].want)
            fail_msg("%s: got %#x", cases[i].name, code);
    }
}

static void paths_match_by_whole_segments(void **state)
{
    static const struct {
        const char *hex, *path;
        bool want;
    } cases[] = {
        { "01", "/", true },           { "01 b0", "/", true },
        { "01 b0 00", "/", false },    { "01 b161", "/", false },
        { "01", "/a", false },         { "01 b161 4162", "/a?c", true },
        { "01 b162", "/a", false },    { "01 b26161", "/a", false },
        { "01 b161 00", "/a", false }, { "01 b161 0120", "/a/%20", true },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct doc_request request = request_of(cases[i].hex);

        if (doc_request_has_path(&request, cases[i].path) != cases[i].want)
            fail_msg("%s for %s", cases[i].hex, cases[i].path);
    }
}

static void the_answer_is_in_the_format_accepted_or_else_asked_in(void **state)
{
    static const struct {
        const char *hex;
        uint16_t query, answer;
    } cases[] = {
        { "05 c20229", DOC_FORMAT_DNS, DOC_FORMAT_DNS },
        { "05 c135", DOC_FORMAT_DNS_CBOR, DOC_FORMAT_DNS_CBOR },
        { "05 c135 520229", DOC_FORMAT_DNS_CBOR, DOC_FORMAT_DNS },
        { "01 c135 5135", DOC_FORMAT_DNS, DOC_FORMAT_DNS_CBOR },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct doc_request request = request_of(cases[i].hex);

        assert_int_equal(doc_request_query_format(&request), cases[i].query);
        assert_int_equal(doc_request_answer_format(&request), cases[i].answer);
    }
}

static void get_takes_its_query_from_the_dns_variable(void **state)
{
    static const char *const refused[] = { "/", "/?dns", "/?name=AAEC", "/?dns=AA+C" };
    uint8_t query[8];
    struct doc_writer w = { query, sizeof query, 0, false };
    struct doc_request request = get("/?a&other=1&dns=AAEC");

    (void)state;
    assert_int_equal(doc_request_get_query(&request, &w), 0);
    assert_bytes(query, w.len, from_hex("000102"));
    for (size_t i = 0; i < sizeof refused / sizeof refused[0]; i++) {
        request = get(refused[i]);
        assert_int_equal(doc_request_get_query(&request, &w), DOC_COAP_BAD_REQUEST);
    }
}

static void check_response(const char *request_hex, const char *want)
{
    static const uint8_t body[] = { 0xbb };
    struct doc_representation content = { body, 1, DOC_FORMAT_DNS_CBOR, 9, { 1, 2, 3, 4 } };
    struct doc_request request = request_of(request_hex);
    struct doc_selection selection = doc_selection_of(&request);
    struct doc_response response = doc_response_select(&selection, &content);
    uint8_t out[64];
    size_t len =
        doc_response_write(&response, &(struct doc_coap_header){ 0 }, NULL, out, sizeof out);

    out[3] = out[1];
    assert_bytes(out + 3, len - 3, from_hex(want));
    assert_int_equal(doc_response_write(&response, &(struct doc_coap_header){ 0 }, NULL, out, 5),
                     0);
}

static void the_request_shapes_the_response(void **state)
{
    (void)state;
    check_response("05 4101 0401020304", "43 4401020304 a109");
    check_response("05 4400000001 0400000002 0400000003 0400000004 0401020304",
                   "45 4401020304 8135 2109 ff bb");
    check_response("05 d10e10 10", "45 4401020304 8135 2109 d10010 1101 ff bb");
    check_response("05 d10a10", "80 d001 ff 4e6f207375636820626c6f636b");

    struct doc_request request = request_of("05 4101 0102");
    assert_true(doc_request_has_etag(&request.message, (const uint8_t *)"\2", 1));
    assert_false(doc_request_has_etag(&request.message, (const uint8_t *)"\3", 1));
}

static const char *links_for(const char *uri, const char *path)
{
    static uint8_t text[DOC_LINKS_MAX];
    struct doc_writer w = { text, sizeof text, 0, false };
    struct doc_request request = get(uri);

    assert_int_equal(doc_links_check(&request), 0);
    doc_links_write(&request, path, &w);
    doc_writer_u8(&w, 0);
    return (const char *)text;
}

static void links_follow_the_filter(void **state)
{
    static const char *const passing[] = { "/?rt=core.dns", "/?rt=core*", "/?ct=53&obs",
                                           "/?href=/dns", "/?rt=*" };
    static const char *const failing[] = {
        "/?rt=core", "/?rt=core.dns2*", "/?rt=", "/?rtx=core.dns", "/?ct=54", "/?obs&if=a", "/?a"
    };

    (void)state;
    assert_string_equal(links_for(DOC_LINKS_PATH, ""), "</>;rt=\"core.dns\";ct=\"553 53\";obs");
    for (size_t i = 0; i < sizeof passing / sizeof passing[0]; i++)
        assert_memory_equal(links_for(passing[i], "/dns?a"), "</dns>;", 7);
    for (size_t i = 0; i < sizeof failing / sizeof failing[0]; i++)
        assert_string_equal(links_for(failing[i], "/dns"), "");
}

static void links_are_for_get_in_link_format(void **state)
{
    struct doc_request request = request_of("05");

    (void)state;
    assert_int_equal(doc_links_check(&request), DOC_COAP_METHOD_NOT_ALLOWED);
    request = request_of("01 d10435");
    assert_int_equal(doc_links_check(&request), DOC_COAP_NOT_ACCEPTABLE);
    request = request_of("01 d10428");
    assert_int_equal(doc_links_check(&request), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_are_refused_with_the_right_code),
        cmocka_unit_test(paths_match_by_whole_segments),
        cmocka_unit_test(the_answer_is_in_the_format_accepted_or_else_asked_in),
        cmocka_unit_test(get_takes_its_query_from_the_dns_variable),
        cmocka_unit_test(the_request_shapes_the_response),
        cmocka_unit_test(links_follow_the_filter),
        cmocka_unit_test(links_are_for_get_in_link_format),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
