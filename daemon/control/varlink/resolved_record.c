#include "daemon/control/varlink/resolved_record.h"

#include <stdlib.h>

#include "daemon/text/encode.h"
#include "daemon/text/types.h"

/* systemd's names for the fields that type_fields gives. */
static const struct layout {
    uint16_t type;
    const char *names[7];
} layouts[] = {
    { DOC_DNS_A, { "address" } },
    { DOC_DNS_AAAA, { "address" } },
    { DOC_DNS_NS, { "name" } },
    { DOC_DNS_CNAME, { "name" } },
    { DOC_DNS_DNAME, { "name" } },
    { DOC_DNS_PTR, { "name" } },
    { DOC_DNS_TXT, { "items" } },
    { DOC_DNS_MX, { "priority", "exchange" } },
    { DOC_DNS_SRV, { "priority", "weight", "port", "name" } },
    { DOC_DNS_SOA, { "mname", "rname", "serial", "refresh", "retry", "expire", "minimum" } },
};

json_object *resolved_bytes(const uint8_t *bytes, size_t len)
{
    json_object *array = json_object_new_array();

    for (size_t i = 0; bytes && i < len; i++)
        json_add_int(array, NULL, bytes[i]);
    return array;
}

static void add_name(json_object *out, const char *key, const uint8_t *name)
{
    char text[DOC_DNS_NAME_TEXT_MAX];

    doc_dns_name_to_text(text, name);
    json_add_text(out, key, text);
}

/* systemd escapes these in octal, as C does. */
static void encode_item(FILE *out, const uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        if (bytes[i] < ' ' || bytes[i] > '~' || bytes[i] == '"' || bytes[i] == '\\')
            fprintf(out, "\\%03o", bytes[i]);
        else
            fputc(bytes[i], out);
    }
}

static json_object *read_strings(struct doc_reader *r)
{
    json_object *items = json_object_new_array();

    while (!r->failed && r->pos < r->len) {
        size_t len = doc_reader_u8(r);
        const uint8_t *bytes = doc_reader_take(r, len);
        if (!r->failed)
            json_add_owned(items, NULL, encode_to_text(encode_item, bytes, len));
    }
    return items;
}

static void add_field(json_object *out, const char *key, struct doc_reader *r, char field)
{
    uint8_t name[DOC_DNS_NAME_MAX];
    size_t address_len = field == 'a' ? 4 : 16;

    if (field == 'a' || field == 'A')
        json_add(out, key, resolved_bytes(doc_reader_take(r, address_len), address_len));
    else if (field == 'S')
        json_add(out, key, read_strings(r));
    else if (field != 'n')
        json_add_int(out, key, doc_reader_uint(r, (size_t)(field - '0')));
    else if (doc_dns_name_read(r, name))
        add_name(out, key, name);
}

static void add_fields(json_object *out, const struct doc_dns_new_record *record,
                       const struct layout *layout)
{
    struct doc_reader r = { .buf = record->rdata, .len = record->rdata_len };
    const char *fields = type_fields(record->type);
    json_object *key = json_object_new_object();

    json_add_int(key, "class", record->rclass);
    json_add_int(key, "type", record->type);
    add_name(key, "name", record->name);
    json_object *rr = json_wrap("key", key);
    for (size_t i = 0; fields[i]; i++)
        add_field(rr, layout->names[i], &r, fields[i]);
    if (r.failed || r.pos != r.len)
        json_object_put(rr);
    else
        json_add(out, "rr", rr);
}

static char *wire_to_base64(const struct doc_dns_new_record *record)
{
    size_t name_len = doc_dns_name_len(record->name);
    size_t len = name_len + 10 + record->rdata_len;
    struct doc_writer w = { .buf = malloc(len), .cap = len };

    if (!w.buf)
        return NULL;
    doc_writer_bytes(&w, record->name, name_len);
    doc_writer_u16(&w, record->type);
    doc_writer_u16(&w, record->rclass);
    doc_writer_u32(&w, record->ttl);
    doc_writer_u16(&w, (uint16_t)record->rdata_len);
    doc_writer_bytes(&w, record->rdata, record->rdata_len);
    char *text = encode_to_text(encode_base64, w.buf, w.len);
    free(w.buf);
    return text;
}

json_object *resolved_record(const struct doc_dns_new_record *record)
{
    json_object *out = json_object_new_object();

    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].type == record->type)
            add_fields(out, record, &layouts[i]);
    json_add_owned(out, "raw", wire_to_base64(record));
    return out;
}
