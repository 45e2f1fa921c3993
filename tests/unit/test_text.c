#include "tests/unit/support/support.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/text/frames.h"
#include "daemon/text/json.h"
#include "daemon/text/record.h"
#include "daemon/text/types.h"
#include "daemon/text/web_links.h"

static char *present(uint16_t type, const uint8_t *rdata, size_t len)
{
    struct doc_dns_new_record record = {
        .type = type, .rclass = DOC_DNS_CLASS_IN, .rdata = rdata, .rdata_len = len
    };
    char *text = rdata_to_text(&record);

    assert_non_null(text);
    return text;
}

static void check_packet(json_object *packet)
{
    int64_t total = json_get_int(packet, "total");
    int64_t lower = json_get_int(json_get(packet, "layers"), "lower");
    struct frames frames = frames_for_payload((size_t)(total - lower));

    /* The one size where the rule and the paper differ, as frames.h explains. */
    if (total - lower == 63) {
        assert_int_equal(frames.count, 1);
        assert_int_equal(json_count(json_get(packet, "frames")), 2);
        return;
    }
    assert_int_equal(frames.count, json_count(json_get(packet, "frames")));
    /* The paper's unfragmented headers are 62 to 64 bytes long. */
    if (frames.count == 1)
        assert_in_range(frames.bytes, total - 1, total + 1);
    else
        assert_int_equal(frames.bytes, total);
}

static void frames_match_the_paper(void **state)
{
    json_object *paper = shared_json("vectors/paper-conext23.json");
    json_object_iter transport;
    json_object_iter packet;
    size_t count = 0;

    (void)state;
    json_object_object_foreachC(json_get(paper, "packets"), transport)
    {
        json_object_object_foreachC(transport.val, packet)
        {
            check_packet(packet.val);
            count++;
        }
    }
    assert_int_equal(count, 33);
    json_object_put(paper);
}

static void frames_change_at_their_limits(void **state)
{
    static const size_t cases[][2] = { { 0, 1 },   { 64, 1 },  { 65, 2 },  { 157, 2 },
                                       { 158, 3 }, { 253, 3 }, { 254, 4 }, { 1232, 14 } };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(frames_for_payload(cases[i][0]).count, cases[i][1]);
}

static void docpath_reads_as_in_rfc_9953(void **state)
{
    json_object *vectors = shared_json("vectors/doc-rfc9953.json");
    json_object *records = json_get(vectors, "svcb");

    (void)state;
    assert_int_equal(json_count(records), 4);
    for (size_t i = 0; i < json_count(records); i++) {
        struct bytes rdata = json_hex(json_at(records, i), "rdata");
        char *text = present(DOC_DNS_SVCB, rdata.data, rdata.len);
        /* Quotes are optional: dig writes them, and the RFC does not. */
        for (char *quote; (quote = strchr(text, '"'));)
            memmove(quote, quote + 1, strlen(quote));
        assert_string_equal(text, json_text(json_at(records, i), "rdata_text"));
        free(text);
    }
    json_object_put(vectors);
}

static void data_that_breaks_its_layout_is_generic(void **state)
{
    static const struct {
        uint16_t type;
        const char *hex, *want;
    } cases[] = {
        { DOC_DNS_A, "c00002", "\\# 3 C00002" },
        { DOC_DNS_A, "c000020101", "\\# 5 C000020101" },
        { DOC_DNS_TXT, "", "\\# 0" },
        { DOC_DNS_TXT, "0561", "\\# 2 0561" },
        { DOC_DNS_MX, "0000c000", "\\# 4 0000C000" },
        { DOC_DNS_NSEC, "000000", "\\# 3 000000" },
        { 43 /* DS */, "00010802", "\\# 4 00010802" },
        { DOC_DNS_SVCB, "0001000003000135", "\\# 8 0001000003000135" },
        { DOC_DNS_SVCB, "000100000a000100", "\\# 8 000100000A000100" },
        { DOC_DNS_SVCB, "000100000a000000020000", "\\# 11 000100000A000000020000" },
        { 257, "00011b", "\\# 3 00011B" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes rdata = from_hex(cases[i].hex);
        char *text = present(cases[i].type, rdata.data, rdata.len);
        assert_string_equal(text, cases[i].want);
        free(text);
    }
}

static void any_data_prints_as_printable_ascii(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (unsigned round = 0; round < 20000; round++) {
        size_t len = 1 + next_random(&seed) % 24;
        uint8_t *rdata = malloc(len);
        assert_non_null(rdata);
        /* Small bytes make lengths that fit. */
        for (size_t i = 0; i < len; i++)
            rdata[i] = (uint8_t)(next_random(&seed) % (next_random(&seed) % 4 ? 4 : 256));
        char *text =
            present((uint16_t)(round % 70 < 66 ? round % 70 : 256 + round % 2), rdata, len);
        for (const char *c = text; *c; c++)
            assert_in_range(*c, ' ', '~');
        free(text);
        free(rdata);
    }
}

static void types_read_in_every_spelling(void **state)
{
    static const char *const bad[] = { "", "TYPE", "65536", "-1", " 1", "1x", "AAA" };
    char text[MNEMONIC_MAX];
    uint16_t type;

    (void)state;
    for (uint32_t number = 0; number <= UINT16_MAX; number += number < 300 ? 1 : 13047) {
        assert_true(type_from_text(&type, type_to_text((uint16_t)number, text)));
        assert_int_equal(type, number);
    }
    assert_true(type_from_text(&type, "aaaa") && type == DOC_DNS_AAAA);
    assert_true(type_from_text(&type, "type28") && type == DOC_DNS_AAAA);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(type_from_text(&type, bad[i]));
}

static void links_are_found_by_resource_type(void **state)
{
    static const struct {
        const char *document, *targets;
        bool malformed;
    } cases[] = {
        { "", "", false },
        { "</>;rt=\"core.dns\";ct=\"553 53\"", "/", false },
        { "</a>;obs, </b> ; RT=core.dns\r\n", "/b", false },
        { "</a>;rt=\"x core.dns y\",</b>;rt=\"core.dnsx\",</c>;rt=core.dns", "/a/c", false },
        { "</a>;title=\"\\\",</b>;rt=core.dns\"", "", false },
        { "</a>;if=core.dns", "", false },
        { "</a>;rt=core.dns,</b", "/a", true },
        { "</a>;rt=\"core.dns", "", true },
        { "hello", "", true },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct doc_reader r = { .buf = (const uint8_t *)cases[i].document,
                                .len = strlen(cases[i].document) };
        struct web_link link;
        char found[32] = "";
        while (web_link_next(&r, &link))
            if (link.is_doc)
                strncat(found, (const char *)link.target, link.target_len);
        assert_string_equal(found, cases[i].targets);
        assert_int_equal(r.failed, cases[i].malformed);
    }
}

static void json_with_a_missing_part_is_never_written(void **state)
{
    json_object *inner = json_object_new_array();

    (void)state;
    json_add_text(inner, NULL, "a\n\xff");
    assert_string_equal(json_format(inner), "[\"a\\\\010\\\\255\"]");
    json_add(inner, NULL, NULL);
    json_object *outer = json_wrap("inner", inner);
    json_add_int(outer, "later", 1);
    assert_null(json_format(outer));
    json_object_put(outer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_match_the_paper),
        cmocka_unit_test(frames_change_at_their_limits),
        cmocka_unit_test(docpath_reads_as_in_rfc_9953),
        cmocka_unit_test(data_that_breaks_its_layout_is_generic),
        cmocka_unit_test(any_data_prints_as_printable_ascii),
        cmocka_unit_test(types_read_in_every_spelling),
        cmocka_unit_test(links_are_found_by_resource_type),
        cmocka_unit_test(json_with_a_missing_part_is_never_written),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
