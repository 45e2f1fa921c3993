#include "src/client/cut.h"

#include "src/client/cbor_reader.h"
#include "src/client/features.h"
#include "src/wire/cbor.h"

enum { ANSWER_COUNT_POS = 6 };

static enum doc_cut mend_classic(struct doc_exchange *x)
{
    struct doc_dns_parser p;
    struct doc_dns_record record;
    uint16_t whole = 0;

    if (!doc_dns_parse_begin(&p, x->body, x->body_len))
        return DOC_CUT_BEFORE_ANSWERS;
    x->body_len = p.reader.pos;
    for (; whole < p.count[DOC_DNS_ANSWER] && doc_dns_parse_next(&p, &record); whole++)
        x->body_len = p.reader.pos;
    doc_zero(x->body + ANSWER_COUNT_POS, DOC_DNS_HEADER_LEN - ANSWER_COUNT_POS);
    doc_store_u16(x->body + ANSWER_COUNT_POS, whole);
    return whole < p.count[DOC_DNS_ANSWER] ? DOC_CUT_IN_ANSWERS : DOC_CUT_AFTER_ANSWERS;
}

struct cut_array {
    size_t start, first; /* of its head, and of its first item */
    uint32_t count, whole;
};

/* Enters an array, and moves past as many of its items as are whole, up to `most`. */
static bool open_array(struct doc_reader *r, struct cut_array *array, uint32_t most)
{
    *array = (struct cut_array){ .start = r->pos };
    if (doc_cbor_read_head(r, &array->count) != DOC_CBOR_ARRAY || r->failed)
        return false;
    array->first = r->pos;
    while (array->whole < array->count && array->whole < most && doc_cbor_skip_whole(r))
        array->whole++;
    return true;
}

/* The head keeps its length. A count only falls, so it fits. */
static void set_count(uint8_t *msg, const struct cut_array *array, uint32_t count)
{
    size_t len = array->first - array->start - 1;
    struct doc_writer w = { msg + array->start + 1, len, 0, false };

    if (len == 0)
        msg[array->start] = (uint8_t)(DOC_CBOR_ARRAY << 5 | count);
    doc_writer_uint(&w, count, len);
}

static bool starts_with(const struct doc_reader *r, enum doc_cbor_major major)
{
    return r->pos < r->len && r->buf[r->pos] >> 5 == major;
}

/* A record that ends in `true` and an array is a set, whose whole members still count. */
static bool mend_set(uint8_t *msg, struct doc_reader *r)
{
    struct cut_array record, set;

    if (!open_array(r, &record, UINT32_MAX) ||
        msg[r->pos - 1] != (DOC_CBOR_SIMPLE << 5 | DOC_CBOR_TRUE) ||
        !open_array(r, &set, UINT32_MAX) || set.whole == 0)
        return false;
    set_count(msg, &set, set.whole);
    return true;
}

/* The message is [?flags, ?question, answers, ...]. */
static enum doc_cut mend_cbor(struct doc_exchange *x)
{
    struct doc_reader r = { x->body, x->body_len, 0, false };
    struct cut_array message, section;

    if (!open_array(&r, &message, 0))
        return DOC_CUT_BEFORE_ANSWERS;
    if (starts_with(&r, DOC_CBOR_UINT) && doc_cbor_skip_whole(&r))
        message.whole++;
    for (bool is_question = true; is_question; message.whole++) {
        if (message.whole >= message.count || !open_array(&r, &section, UINT32_MAX))
            return DOC_CUT_BEFORE_ANSWERS;
        struct doc_reader first = { x->body, x->body_len, section.first, false };

        is_question = section.count > 0 && starts_with(&first, DOC_CBOR_TEXT);
        if (is_question && section.whole < section.count)
            return DOC_CUT_BEFORE_ANSWERS;
    }
    bool has_all = section.whole == section.count;

    x->body_len = r.pos;
    if (!has_all && mend_set(x->body, &r)) {
        x->body_len = r.pos;
        section.whole++;
    }
    set_count(x->body, &section, section.whole);
    set_count(x->body, &message, message.whole);
    return has_all ? DOC_CUT_AFTER_ANSWERS : DOC_CUT_IN_ANSWERS;
}

enum doc_cut doc_cut_mend(struct doc_exchange *x)
{
    if (DOC_WITH_CBOR && x->body_format == DOC_FORMAT_DNS_CBOR)
        return mend_cbor(x);
    return x->body_format == DOC_FORMAT_DNS ? mend_classic(x) : DOC_CUT_BEFORE_ANSWERS;
}
