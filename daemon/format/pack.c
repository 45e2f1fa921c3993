#include "daemon/format/pack.h"

#include <string.h>

#include "src/dns/name.h"

static void put_member(struct packer *p, enum item_kind kind, uint32_t value)
{
    item_write_head(&p->out, kind, value);
    p->members++;
    p->steps++;
}

struct pack_array pack_open(struct packer *p)
{
    struct pack_array array = { p->out.len, p->members };

    p->members = 0;
    return array;
}

void pack_close(struct packer *p, struct pack_array array)
{
    uint8_t head[5];
    struct doc_writer w = { head, sizeof head, 0, false };
    size_t len = p->out.len - array.pos;

    item_write_head(&w, ITEM_ARRAY, p->members);
    if (doc_writer_reserve(&p->out, w.len)) {
        memmove(p->out.buf + array.pos + w.len, p->out.buf + array.pos, len);
        memcpy(p->out.buf + array.pos, head, w.len);
    }
    p->members = array.outer_members + 1;
    p->steps += 2;
}

void pack_uint(struct packer *p, uint32_t value)
{
    put_member(p, ITEM_UINT, value);
}

void pack_bool(struct packer *p, bool value)
{
    put_member(p, ITEM_BOOL, value);
}

void pack_bytes_head(struct packer *p, size_t len)
{
    put_member(p, ITEM_BYTES, (uint32_t)len);
}

void pack_bytes(struct packer *p, const uint8_t *bytes, size_t len)
{
    pack_bytes_head(p, len);
    doc_writer_bytes(&p->out, bytes, len);
}

void pack_tag(struct packer *p, uint32_t tag)
{
    item_write_head(&p->out, ITEM_TAG, tag);
    p->steps++;
}

bool pack_name_is_text(const uint8_t *name)
{
    size_t len = doc_dns_name_len(name);

    for (size_t i = 0; i < len; i++)
        if (name[i] > 0x7f)
            return false;
    return true;
}

static bool put_reference(struct packer *p, const uint8_t *suffix, size_t len)
{
    for (uint32_t i = 0; i < p->suffix_count; i++) {
        if (p->names->suffixes[i].len != len ||
            memcmp(p->names->bytes + p->names->suffixes[i].pos, suffix, len) != 0)
            continue;
        if (i < ITEM_SIMPLE_COUNT) {
            put_member(p, ITEM_SIMPLE, i);
        } else {
            pack_tag(p, ITEM_TAG_REFERENCE);
            put_member(p, i % 2 ? ITEM_NEGATIVE : ITEM_UINT, (i - ITEM_SIMPLE_COUNT) / 2);
        }
        for (; *suffix; suffix += 1 + *suffix)
            p->steps++;
        p->steps++;
        return true;
    }
    return false;
}

/* Each label that is written out starts a suffix. They share one copy of the whole name. */
static void remember(struct packer *p, const uint8_t *name, size_t len, size_t pos)
{
    if (p->suffix_count == PACK_SUFFIXES_MAX ||
        (pos == 0 && len > PACK_NAME_BYTES_MAX - p->name_bytes))
        p->names_full = true;
    if (p->names_full)
        return;
    if (pos == 0) {
        memcpy(p->names->bytes + p->name_bytes, name, len);
        p->name_bytes += len;
    }
    p->names->suffixes[p->suffix_count].pos = (uint16_t)(p->name_bytes - len + pos);
    p->names->suffixes[p->suffix_count++].len = (uint16_t)(len - pos);
}

void pack_name(struct packer *p, const uint8_t *name)
{
    size_t len = doc_dns_name_len(name);
    size_t pos = 0;

    if (!pack_name_is_text(name))
        p->out.failed = true;
    if (p->out.failed)
        return;
    /* The root alone is written, as one empty label. */
    do {
        if (put_reference(p, name + pos, len - pos))
            return;
        remember(p, name, len, pos);
        put_member(p, ITEM_TEXT, name[pos]);
        doc_writer_bytes(&p->out, name + pos + 1, name[pos]);
        pos += 1U + name[pos];
    } while (pos < len - 1);
}
