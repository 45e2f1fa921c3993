#include "src/dns/builder.h"

#include <string.h>

#include "src/dns/rdata.h"

#define POINTER 0xc000U
enum { POINTER_REACH = 0x4000, COUNTS_POS = 4 };

static bool is_spelt_at(const uint8_t *msg, size_t pos, const uint8_t *name)
{
    for (;; name += 1 + *name) {
        const uint8_t *label = doc_dns_name_next_label(msg, &pos);

        if (*label != *name || memcmp(label + 1, name + 1, *name) != 0)
            return false;
        if (*name == 0)
            return true;
    }
}

/*
 * 0 if the name has not been written yet. Lengths come first: among names such as a.a.a.a.x, every
 * suffix would otherwise be read far into every target.
 */
static uint16_t find_target(const struct doc_dns_builder *b, size_t count, const uint8_t *name,
                            size_t len)
{
    for (size_t i = 0; i < count; i++)
        if (b->target_lens[i] == len && is_spelt_at(b->writer.buf, b->targets[i], name))
            return b->targets[i];
    return 0;
}

static void put_name(struct doc_dns_builder *b, const uint8_t *name)
{
    struct doc_writer *w = &b->writer;
    size_t complete = b->target_count; /* this name's own labels have no end yet */
    const uint8_t *end = name + doc_dns_name_len(name);

    for (; *name != 0 && !w->failed; name += 1 + *name) {
        size_t len = (size_t)(end - name);
        uint16_t target = find_target(b, complete, name, len);

        if (target != 0) {
            doc_writer_u16(w, (uint16_t)(POINTER | target));
            return;
        }
        if (w->len < POINTER_REACH && b->target_count < DOC_DNS_BUILDER_TARGETS) {
            b->target_lens[b->target_count] = (uint8_t)len;
            b->targets[b->target_count++] = (uint16_t)w->len;
        }
        doc_writer_bytes(w, name, 1U + *name);
    }
    doc_writer_u8(w, 0);
}

/* r spans the data, and whatever its compression pointers lead to. */
static void put_rdata(struct doc_dns_builder *b, uint16_t type, struct doc_reader *r)
{
    const struct doc_dns_layout *layout = doc_dns_rdata_layout(type);
    struct doc_writer *w = &b->writer;
    size_t start = r->pos;

    if (layout) {
        doc_dns_rdata_skip_lead(r, layout);
        doc_writer_bytes(w, r->buf + start, r->pos - start);
    }
    for (unsigned i = 0; layout && i < layout->names; i++) {
        uint8_t name[DOC_DNS_NAME_MAX];
        size_t len = doc_dns_name_read(r, name);

        if (len > 0 && doc_dns_layout_may_compress(layout))
            put_name(b, name);
        else
            doc_writer_bytes(w, name, len);
    }
    if (r->pos < r->len)
        doc_writer_bytes(w, r->buf + r->pos, r->len - r->pos);
    w->failed |= r->failed;
}

/* Counts the entry that began at `start`, or takes it back if it did not fit. */
static void end_entry(struct doc_dns_builder *b, enum doc_dns_section section, size_t start)
{
    if (b->writer.failed) {
        b->writer.len = start;
        while (b->target_count > 0 && b->targets[b->target_count - 1] >= start)
            b->target_count--;
        return;
    }
    uint8_t *count = b->writer.buf + COUNTS_POS + 2 * (size_t)section;

    doc_store_u16(count, (uint16_t)(doc_load_u16(count) + 1));
}

static void put_record(struct doc_dns_builder *b, const uint8_t *name,
                       const struct doc_dns_record *record, struct doc_reader *rdata)
{
    struct doc_writer *w = &b->writer;
    size_t start = w->len;

    put_name(b, name);
    doc_writer_u16(w, record->type);
    doc_writer_u16(w, record->rclass);
    doc_writer_u32(w, record->ttl);
    uint8_t *rdata_len = doc_writer_reserve(w, 2);
    size_t rdata_pos = w->len;

    put_rdata(b, record->type, rdata);
    if (rdata_len)
        doc_store_u16(rdata_len, (uint16_t)(w->len - rdata_pos));
    end_entry(b, record->section, start);
}

void doc_dns_build_begin(struct doc_dns_builder *b, uint8_t *buf, size_t cap, uint16_t id,
                         uint16_t flags)
{
    b->writer = (struct doc_writer){ .buf = buf,
                                     .cap = cap < DOC_DNS_MESSAGE_MAX ? cap : DOC_DNS_MESSAGE_MAX };
    b->target_count = 0;
    doc_writer_u16(&b->writer, id);
    doc_writer_u16(&b->writer, flags);
    doc_writer_uint(&b->writer, 0, DOC_DNS_HEADER_LEN - COUNTS_POS);
}

void doc_dns_build_question(struct doc_dns_builder *b, const struct doc_dns_question *question)
{
    size_t start = b->writer.len;

    put_name(b, question->name);
    doc_writer_u16(&b->writer, question->type);
    doc_writer_u16(&b->writer, question->rclass);
    end_entry(b, DOC_DNS_QUESTION, start);
}

void doc_dns_build_record(struct doc_dns_builder *b, enum doc_dns_section section,
                          const struct doc_dns_new_record *record)
{
    struct doc_dns_record fields = {
        .section = section, .type = record->type, .rclass = record->rclass, .ttl = record->ttl
    };
    struct doc_reader rdata = { .buf = record->rdata, .len = record->rdata_len };

    put_record(b, record->name, &fields, &rdata);
}

void doc_dns_build_copy(struct doc_dns_builder *b, const uint8_t *msg,
                        const struct doc_dns_record *record)
{
    struct doc_reader rdata = { msg, record->rdata_pos + record->rdata_len, record->rdata_pos,
                                false };
    uint8_t name[DOC_DNS_NAME_MAX];

    if (doc_dns_get_name(msg, rdata.len, record->name_pos, name) == 0)
        b->writer.failed = true;
    else
        put_record(b, name, record, &rdata);
}

void doc_dns_build_opt(struct doc_dns_builder *b, uint16_t udp_size, uint32_t ttl)
{
    static const uint8_t root[1] = { 0 };
    struct doc_dns_new_record opt = { root, DOC_DNS_OPT, udp_size, ttl, root, 0 };

    doc_dns_build_record(b, DOC_DNS_ADDITIONAL, &opt);
}
