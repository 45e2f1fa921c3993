/* Padding to the end of a frame, and the block size that a server offers unasked. */
#include "tests/unit/support/support.h"

#include <string.h>

#include "src/server/response.h"

enum { HEADER_LEN = 4, TAG_LEN = 8, NONE = 0 };

static const struct doc_coap_header header = { .code = DOC_COAP_FETCH };
static const struct doc_padding padding = { true, TAG_LEN };
static uint8_t wire[512], payload[300];

static struct doc_writer message_with(uint16_t first, uint16_t second, size_t payload_len)
{
    struct doc_coap_writer w;

    memset(payload, 'p', sizeof payload);
    doc_coap_begin(&w, wire, sizeof wire, &header);
    if (first != NONE)
        doc_coap_put_uint(&w, first, 1);
    if (second != NONE)
        doc_coap_put_uint(&w, second, 2);
    doc_coap_put_payload(&w, payload, payload_len);
    return w.out;
}

static size_t frame_end(size_t len)
{
    return len <= 64 ? 64 : len <= 157 ? 157 : len <= 253 ? 253 : 349;
}

static void every_length_ends_with_its_frame_and_reads_as_before(void **state)
{
    static const uint16_t options[][2] = {
        { NONE, DOC_COAP_URI_PATH },
        { NONE, DOC_COAP_MAX_AGE },
        { NONE, DOC_COAP_ACCEPT },
        { DOC_COAP_ETAG, DOC_COAP_CONTENT_FORMAT },
        { DOC_COAP_URI_HOST, DOC_COAP_ACCEPT },
    };

    (void)state;
    for (size_t i = 0; i < sizeof options / sizeof options[0]; i++) {
        for (size_t len = 0; len <= sizeof payload; len++) {
            struct doc_writer w = message_with(options[i][0], options[i][1], len);
            size_t end = frame_end(w.len + TAG_LEN);
            struct doc_coap_message m;
            uint32_t first = 0, second = 0;

            doc_coap_pad(&w, HEADER_LEN, &padding);
            assert_int_equal(w.len + TAG_LEN, end);
            assert_int_equal(doc_coap_parse(&m, wire, w.len), DOC_OK);
            doc_coap_find_uint(&m, options[i][0], &first);
            doc_coap_find_uint(&m, options[i][1], &second);
            assert_int_equal(first, options[i][0] != NONE);
            assert_int_equal(second, 2);
            assert_int_equal(m.payload_len, len);
            assert_true(len == 0 || memcmp(m.payload, payload, len) == 0);
        }
    }
}

static void assert_unpadded(struct doc_writer w, const struct doc_padding *how)
{
    uint8_t before[sizeof wire];
    size_t len = w.len;

    memcpy(before, wire, sizeof wire);
    doc_coap_pad(&w, HEADER_LEN, how);
    assert_int_equal(w.len, len);
    assert_memory_equal(wire, before, sizeof wire);
}

static void a_message_without_a_name_or_room_stays_as_it_is(void **state)
{
    (void)state;
    assert_unpadded(message_with(NONE, NONE, 0), &padding);
    assert_unpadded(message_with(DOC_COAP_ETAG, NONE, 0), &padding);
    assert_unpadded(message_with(DOC_COAP_ETAG, NONE, 5), &padding);
    assert_unpadded(message_with(NONE, DOC_COAP_ECHO, 5), &padding);

    struct doc_writer w = message_with(NONE, DOC_COAP_CONTENT_FORMAT, 5);

    assert_unpadded(w, &(struct doc_padding){ .is_on = false });
    assert_unpadded((struct doc_writer){ wire, w.len + 1, w.len, false }, &padding);
    assert_unpadded((struct doc_writer){ wire, w.cap, w.len, true }, &padding);
}

static size_t limited(bool has_asked, size_t limit)
{
    struct doc_selection selection = { .has_block2 = has_asked, .block2.szx = DOC_COAP_SZX_MAX };

    doc_selection_limit_blocks(&selection, limit);
    return DOC_COAP_BLOCK_SIZE(selection.block2.szx);
}

static void a_limit_on_blocks_binds_only_a_client_that_named_no_size(void **state)
{
    (void)state;
    assert_int_equal(limited(false, 16), 16);
    assert_int_equal(limited(false, 256), 256);
    assert_int_equal(limited(false, 0), 1024);
    assert_int_equal(limited(true, 64), 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_length_ends_with_its_frame_and_reads_as_before),
        cmocka_unit_test(a_message_without_a_name_or_room_stays_as_it_is),
        cmocka_unit_test(a_limit_on_blocks_binds_only_a_client_that_named_no_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
