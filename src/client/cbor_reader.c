#include "src/client/cbor_reader.h"

#include "src/wire/cbor.h"

enum { TAG_REFERENCE = 6, TAG_NAME_TABLE = 28259, SIMPLE_REFERENCES = 16 };

#define HEAD(major, value) ((major) << 5 | (value))

/* Items. A cursor inside an array ends where the array ends, so nothing needs counting. */

static bool has_more(const struct doc_reader *r)
{
    return !r->failed && r->pos < r->len;
}

static bool is_at(const struct doc_reader *r, enum doc_cbor_major major)
{
    return has_more(r) && r->buf[r->pos] >> 5 == major;
}

static bool take_simple(struct doc_reader *r, uint8_t value)
{
    bool found = has_more(r) && r->buf[r->pos] == HEAD(DOC_CBOR_SIMPLE, value);

    r->pos += found;
    return found;
}

static uint32_t expect(struct doc_reader *r, enum doc_cbor_major major, uint32_t max)
{
    uint32_t value = 0;

    if (doc_cbor_read_head(r, &value) != major || value > max)
        r->failed = true;
    return r->failed ? 0 : value;
}

static uint16_t optional_u16(struct doc_reader *r, uint16_t otherwise)
{
    return is_at(r, DOC_CBOR_UINT) ? (uint16_t)expect(r, DOC_CBOR_UINT, UINT16_MAX) : otherwise;
}

/* Steps over a head, and over its string if it has one. Returns how many items it holds. */
static size_t step(struct doc_reader *r)
{
    uint32_t value = 0;
    enum doc_cbor_major major = doc_cbor_read_head(r, &value);

    if (major < DOC_CBOR_BYTES || major > DOC_CBOR_MAP)
        return major == DOC_CBOR_TAG;
    if (major == DOC_CBOR_MAP || value > r->len - r->pos)
        r->failed = true;
    else if (major == DOC_CBOR_ARRAY)
        return (size_t)value;
    else
        r->pos += (size_t)value;
    return 0;
}

static void skip_item(struct doc_reader *r)
{
    for (size_t pending = 1; pending > 0 && !r->failed; pending--) {
        size_t inside = step(r);

        /* Each item takes a byte at least, which keeps the sum from wrapping. */
        if (pending - 1 > r->len - r->pos || inside > r->len - r->pos - (pending - 1))
            r->failed = true;
        pending += inside;
    }
}

bool doc_cbor_skip_whole(struct doc_reader *r)
{
    struct doc_reader after = *r;

    skip_item(&after);
    if (!after.failed)
        *r = after;
    return !after.failed;
}

/* Moves r past an array or a string, and returns a cursor over what is in it. */
static struct doc_reader enter(struct doc_reader *r, enum doc_cbor_major major)
{
    struct doc_reader inside = *r;

    skip_item(r);
    expect(&inside, major, UINT32_MAX);
    r->failed = inside.failed = r->failed || inside.failed;
    inside.len = r->pos;
    if (inside.failed)
        inside.pos = inside.len;
    return inside;
}

static void leave(struct doc_reader *r, const struct doc_reader *inside)
{
    if (inside->failed || has_more(inside))
        r->failed = true;
}

/* A byte string is a message of its own: no compression pointer may lead out of it. */
static struct doc_reader read_bytes(struct doc_reader *r)
{
    struct doc_reader bytes = enter(r, DOC_CBOR_BYTES);

    return (struct doc_reader){ bytes.buf + bytes.pos, bytes.len - bytes.pos, 0, bytes.failed };
}

/* Names (sections 3.1 and 4.1) */

static bool is_at_reference(const struct doc_reader *r)
{
    if (!has_more(r))
        return false;
    uint8_t head = r->buf[r->pos];
    return head == HEAD(DOC_CBOR_TAG, TAG_REFERENCE) || (head & 0xf0) == HEAD(DOC_CBOR_SIMPLE, 0);
}

static bool is_at_name(const struct doc_reader *r)
{
    return is_at(r, DOC_CBOR_TEXT) || is_at_reference(r);
}

/* Reference i stands for the name that starts at the i-th text string, which must come earlier. */
static void follow_reference(struct doc_reader *r)
{
    size_t reference_pos = r->pos;
    uint32_t index = 0;

    if (doc_cbor_read_head(r, &index) == DOC_CBOR_TAG) {
        bool odd = is_at(r, DOC_CBOR_NEGATIVE);

        index = expect(r, odd ? DOC_CBOR_NEGATIVE : DOC_CBOR_UINT, UINT16_MAX);
        index = SIMPLE_REFERENCES + 2 * index + odd;
    }
    for (r->pos = 0; !r->failed && r->pos < reference_pos; step(r))
        if (is_at(r, DOC_CBOR_TEXT) && index-- == 0)
            return;
    r->failed = true;
}

size_t doc_cbor_next_label(struct doc_reader *name, const uint8_t **label)
{
    if (is_at_reference(name))
        follow_reference(name);
    if (!is_at(name, DOC_CBOR_TEXT))
        return 0;
    size_t len = (size_t)expect(name, DOC_CBOR_TEXT, DOC_DNS_LABEL_MAX);
    *label = doc_reader_take(name, len);
    return name->failed ? 0 : len;
}

/* Checks a name, writes it in the classic format, and moves past it. No labels make the root. */
static void copy_name(struct doc_reader *r, struct doc_writer *out)
{
    struct doc_reader name = *r;
    const uint8_t *label = NULL;
    size_t total = 1;

    /* The limit on a name's length also ends a loop of references. */
    for (size_t len; total <= DOC_DNS_NAME_MAX && (len = doc_cbor_next_label(&name, &label)) > 0;) {
        doc_writer_u8(out, (uint8_t)len);
        doc_writer_bytes(out, label, len);
        total += 1 + len;
    }
    doc_writer_u8(out, 0);
    if (name.failed || total > DOC_DNS_NAME_MAX)
        r->failed = true;

    for (bool last = false; !last && is_at_name(r); skip_item(r))
        last = is_at_reference(r) || r->buf[r->pos] == HEAD(DOC_CBOR_TEXT, 0);
}

static void read_name(struct doc_reader *r, struct doc_field *name)
{
    struct doc_writer nowhere = { .failed = true };

    *name = (struct doc_field){ *r, true };
    copy_name(r, &nowhere);
}

/* Record data (section 3.2.1) */

static void copy_uint(struct doc_reader *r, struct doc_writer *out, size_t len)
{
    doc_writer_uint(out, expect(r, DOC_CBOR_UINT, len == 2 ? UINT16_MAX : UINT32_MAX), len);
}

static void copy_present_name(struct doc_reader *r, struct doc_writer *out)
{
    if (!is_at_name(r))
        r->failed = true;
    copy_name(r, out);
}

static void expand_soa(struct doc_reader *r, struct doc_writer *out)
{
    enum { NUMBERS = 5 };

    copy_present_name(r, out);
    struct doc_reader numbers = *r;
    for (unsigned i = 0; i < NUMBERS; i++)
        expect(r, DOC_CBOR_UINT, UINT32_MAX);
    copy_present_name(r, out);
    for (unsigned i = 0; i < NUMBERS; i++)
        copy_uint(&numbers, out, 4);
}

static void expand_srv(struct doc_reader *r, struct doc_writer *out)
{
    copy_uint(r, out, 2);
    uint16_t second = (uint16_t)expect(r, DOC_CBOR_UINT, UINT16_MAX);
    doc_writer_u16(out, is_at(r, DOC_CBOR_UINT) ? second : 0);
    doc_writer_u16(out, optional_u16(r, second));
    copy_present_name(r, out);
}

static void expand_svcb(struct doc_reader *r, struct doc_writer *out)
{
    doc_writer_u16(out, optional_u16(r, 0));
    copy_name(r, out);

    struct doc_reader params = enter(r, DOC_CBOR_ARRAY);
    while (has_more(&params)) {
        copy_uint(&params, out, 2);
        struct doc_reader value = read_bytes(&params);
        doc_writer_u16(out, (uint16_t)value.len);
        doc_writer_bytes(out, value.buf, value.len);
    }
    leave(r, &params);
}

bool doc_cbor_expand_data(const struct doc_entry *entry, struct doc_writer *out)
{
    struct doc_reader r = entry->data.at;

    switch (entry->subject.type) {
    case DOC_DNS_A:
    case DOC_DNS_AAAA:
        return false;
    case DOC_DNS_SOA:
        expand_soa(&r, out);
        break;
    case DOC_DNS_SRV:
        expand_srv(&r, out);
        break;
    case DOC_DNS_SVCB:
    case DOC_DNS_HTTPS:
        expand_svcb(&r, out);
        break;
    case DOC_DNS_MX:
        copy_uint(&r, out, 2);
        copy_present_name(&r, out);
        break;
    default:
        copy_present_name(&r, out);
    }
    return !r.failed && !has_more(&r);
}

/* Records (section 3.2) */

static void read_data(struct doc_reader *r, struct doc_field *data)
{
    data->is_cbor = !is_at(r, DOC_CBOR_BYTES);
    data->at = data->is_cbor ? enter(r, DOC_CBOR_ARRAY) : read_bytes(r);
}

static void read_classic_record(struct doc_reader *records, struct doc_entry *entry)
{
    struct doc_reader r = read_bytes(records);

    entry->subject.name = (struct doc_field){ r, false };
    doc_dns_name_read(&r, NULL);
    entry->subject.type = doc_reader_u16(&r);
    entry->subject.rclass = doc_reader_u16(&r);
    entry->ttl = doc_reader_u32(&r);
    size_t len = doc_reader_u16(&r);
    entry->data = (struct doc_field){ r, false };
    doc_reader_take(&r, len);
    leave(records, &r);
}

static void read_record(struct doc_cbor_answers *answers, const struct doc_subject *question,
                        struct doc_entry *entry)
{
    struct doc_reader r = enter(&answers->records, DOC_CBOR_ARRAY);

    entry->subject.name = question->name;
    if (is_at_name(&r))
        read_name(&r, &entry->subject.name);
    entry->ttl = expect(&r, DOC_CBOR_UINT, UINT32_MAX);
    entry->subject.type = optional_u16(&r, question->type);
    entry->subject.rclass = optional_u16(&r, question->rclass);

    if (take_simple(&r, DOC_CBOR_TRUE)) {
        answers->set = enter(&r, DOC_CBOR_ARRAY);
        read_data(&answers->set, &entry->data);
    } else if (is_at_name(&r)) {
        read_name(&r, &entry->data);
    } else {
        read_data(&r, &entry->data);
    }
    leave(&answers->records, &r);
}

bool doc_cbor_next_answer(struct doc_cbor_answers *answers, const struct doc_subject *question,
                          struct doc_entry *entry)
{
    if (has_more(&answers->set))
        read_data(&answers->set, &entry->data);
    else if (is_at(&answers->records, DOC_CBOR_BYTES))
        read_classic_record(&answers->records, entry);
    else if (has_more(&answers->records))
        read_record(answers, question, entry);
    else
        return false;
    if (answers->set.failed)
        answers->records.failed = true;
    return !answers->records.failed;
}

/* Messages (sections 3.3 and 3.4) */

static struct doc_reader enter_message(const uint8_t *msg, size_t len)
{
    struct doc_reader whole = { msg, len, 0, (uint16_t)len != len }; /* as classic DNS allows */

    if (is_at(&whole, DOC_CBOR_TAG) && expect(&whole, DOC_CBOR_TAG, UINT32_MAX) != TAG_NAME_TABLE)
        whole.failed = true;
    struct doc_reader r = enter(&whole, DOC_CBOR_ARRAY);
    leave(&r, &whole);
    return r;
}

static void read_question(struct doc_reader *r, struct doc_subject *question)
{
    read_name(r, &question->name);
    question->type = optional_u16(r, DOC_DNS_AAAA);
    question->rclass = optional_u16(r, DOC_DNS_CLASS_IN);
}

bool doc_cbor_read_query(const uint8_t *msg, size_t len, struct doc_subject *question)
{
    struct doc_reader r = enter_message(msg, len);

    if (!take_simple(&r, DOC_CBOR_TRUE))
        take_simple(&r, DOC_CBOR_FALSE);
    optional_u16(&r, 0);
    struct doc_reader section = enter(&r, DOC_CBOR_ARRAY);
    read_question(&section, question);
    take_simple(&section, 0); /* the same name again, for AAAA */
    leave(&r, &section);
    return !r.failed;
}

bool doc_cbor_begin_response(struct doc_cbor_answers *answers, const uint8_t *msg, size_t len,
                             uint16_t *flags, struct doc_subject *question)
{
    struct doc_reader r = enter_message(msg, len);

    *flags = optional_u16(&r, DOC_DNS_QR);
    *answers = (struct doc_cbor_answers){ .records = enter(&r, DOC_CBOR_ARRAY) };
    if (is_at_name(&answers->records)) {
        read_question(&answers->records, question);
        leave(&r, &answers->records);
        answers->records = enter(&r, DOC_CBOR_ARRAY);
    } else if (!has_more(&answers->records) && has_more(&r)) { /* an empty question section */
        answers->records = enter(&r, DOC_CBOR_ARRAY);
    }
    /* The authority and additional sections are of no use to a stub. */
    for (unsigned extra = 0; extra < 2 && has_more(&r); extra++)
        enter(&r, DOC_CBOR_ARRAY);
    return !r.failed && !has_more(&r);
}
