/* Writing the query of a lookup, in either format. */
#include "src/client/query.h"

#include "src/client/features.h"
#include "src/coap/message.h"
#include "src/dns/message.h"
#include "src/wire/cbor.h"

/* Both formats start in a fixed way: ID 0 (RFC 9953 section 4.2.2), RD set, and one question. */
static const uint8_t classic_start[DOC_DNS_HEADER_LEN] = { 0, 0, 1, 0, 0, 1 };
static const uint8_t cbor_start[] = { 0x82, 0x19, 1, 0 };

/* The labels of a name that dns+cbor can carry unchanged, else 0. Its root is one empty label. */
static unsigned count_text_labels(const uint8_t *name)
{
    unsigned count = *name == 0;

    for (; *name != 0; name += *name + 1, count++)
        for (unsigned i = 1; i <= *name; i++)
            if (name[i] >= 0x80)
                return 0;
    return count;
}

/*
 * Rewrites a classic query in place. Only a label of 24 bytes or more grows, by one byte, and a
 * name has at most ten of those. Moved to the query's end, the name starts that far ahead of the
 * writing.
 */
static void rewrite_as_cbor(struct doc_writer *w, unsigned labels, uint16_t type)
{
    size_t name_len = w->len - DOC_DNS_HEADER_LEN - 4;
    uint8_t *name = w->buf + w->len - name_len;
    bool with_type = type != DOC_DNS_AAAA;

    doc_copy(name, w->buf + DOC_DNS_HEADER_LEN, name_len);
    w->len = 0;
    doc_writer_bytes(w, cbor_start, sizeof cbor_start);
    doc_cbor_put_head(w, DOC_CBOR_ARRAY, labels + with_type);
    while (labels-- > 0) {
        size_t len = *name++;

        doc_cbor_put_string(w, DOC_CBOR_TEXT, name, len);
        name += len;
    }
    if (with_type)
        doc_cbor_put_head(w, DOC_CBOR_UINT, type);
}

enum doc_status doc_query_write(struct doc_payload *query, const char *name, uint16_t type,
                                bool cbor, void *buf, size_t cap)
{
    struct doc_writer w = { buf, cap, 0, false };

    *query = (struct doc_payload){ buf, 0, DOC_FORMAT_DNS };
    if (cbor && !DOC_WITH_CBOR)
        return DOC_UNSUPPORTED;
    doc_writer_bytes(&w, classic_start, sizeof classic_start);
    bool is_name = doc_dns_name_put_text(&w, name);
    doc_writer_u32(&w, (uint32_t)type << 16 | DOC_DNS_CLASS_IN);
    if (w.failed)
        return DOC_NO_SPACE;
    if (!is_name)
        return DOC_INVALID;

    /* The cache compares queries byte by byte. */
    if (DOC_WITH_CACHE)
        doc_dns_name_lower(w.buf + DOC_DNS_HEADER_LEN);
    unsigned labels = DOC_WITH_CBOR && cbor ? count_text_labels(w.buf + DOC_DNS_HEADER_LEN) : 0;
    if (labels > 0) {
        rewrite_as_cbor(&w, labels, type);
        query->content_format = DOC_FORMAT_DNS_CBOR;
    }
    query->len = w.len;
    return w.failed ? DOC_NO_SPACE : DOC_OK;
}

/* The query is [flags, [labels, A]]: its question gains a reference to the name, for AAAA. */
static void add_second_question(struct doc_writer *w)
{
    struct doc_reader r = { w->buf, w->len, sizeof cbor_start, false };
    uint32_t items = 0;

    doc_cbor_read_head(&r, &items);
    size_t len = w->len - r.pos;
    uint8_t *labels = w->buf + r.pos + 1; /* out of the way of a longer head */

    if (!doc_writer_reserve(w, 2))
        return;
    doc_copy(labels, labels - 1, len);
    w->len = sizeof cbor_start;
    doc_cbor_put_head(w, DOC_CBOR_ARRAY, items + 1);
    doc_writer_bytes(w, labels, len);
    doc_cbor_put_head(w, DOC_CBOR_SIMPLE, 0);
}

/* An explicit `false`, for "do not repeat the question", tells docd that we read short denials. */
static void add_false(struct doc_writer *w)
{
    if (!doc_writer_reserve(w, 1))
        return;
    doc_copy(w->buf + 2, w->buf + 1, w->len - 2);
    w->buf[0]++;
    w->buf[1] = DOC_CBOR_SIMPLE << 5 | DOC_CBOR_FALSE;
}

static void add_second_type(struct doc_writer *w)
{
    static const uint8_t opt[] = {
        0, 0, DOC_DNS_OPT, 0x04,         0xd0, 0, 0, 0, 0, 0, 6, 0, DOC_EDNS_MQTYPE_QUERY,
        0, 2, 0,           DOC_DNS_AAAA,
    };

    w->buf[DOC_DNS_HEADER_LEN - 1] = 1;
    doc_writer_bytes(w, opt, sizeof opt);
}

enum doc_status doc_query_write_host(struct doc_payload *query, const char *name, unsigned families,
                                     bool cbor, void *buf, size_t cap)
{
    enum doc_status status =
        doc_query_write(query, name, doc_type_of_family(families), cbor, buf, cap);
    struct doc_writer w = { buf, cap, query->len, false };
    bool both = families == (DOC_IPV4 | DOC_IPV6);

    if (status != DOC_OK)
        return status;
    if (!DOC_WITH_CBOR || query->content_format == DOC_FORMAT_DNS) {
        if (both)
            add_second_type(&w);
    } else if (both) {
        add_second_question(&w);
    } else {
        add_false(&w);
    }
    query->len = w.len;
    return w.failed ? DOC_NO_SPACE : DOC_OK;
}
