#include "daemon/text/svcb.h"

#include "daemon/text/encode.h"

static size_t item_len(struct svcb_param *param)
{
    switch (param->key) {
    case SVCB_MANDATORY:
    case SVCB_PORT:
        return 2;
    case SVCB_IPV4HINT:
        return 4;
    case SVCB_IPV6HINT:
        return 16;
    case SVCB_ALPN:
    case SVCB_DOCPATH:
        return doc_reader_u8(&param->value);
    default:
        return param->value.len;
    }
}

bool svcb_next_item(struct svcb_param *param, struct doc_reader *item)
{
    if (param->value.pos == param->value.len)
        return false;
    size_t len = item_len(param);
    *item = (struct doc_reader){ .buf = doc_reader_take(&param->value, len), .len = len };
    if (len == 0)
        param->value.failed = true;
    return !param->value.failed;
}

static bool is_well_formed(struct svcb_param param)
{
    struct doc_reader item;
    size_t count = 0;

    while (svcb_next_item(&param, &item))
        count++;
    if (param.value.failed)
        return false;
    if (param.key == SVCB_NO_DEFAULT_ALPN)
        return count == 0;
    if (param.key == SVCB_PORT)
        return count == 1;
    return count > 0 || param.key == SVCB_ECH || param.key > SVCB_IPV6HINT;
}

bool svcb_next_param(struct doc_reader *r, struct svcb_param *param)
{
    if (r->failed || r->pos == r->len)
        return false;
    uint16_t key = doc_reader_u16(r);
    size_t len = doc_reader_u16(r);
    bool in_order = !param->started || key > param->key;

    *param = (struct svcb_param){ true, key, { .buf = doc_reader_take(r, len), .len = len } };
    if (r->failed || !in_order || !is_well_formed(*param))
        r->failed = true;
    return !r->failed;
}

static void put_key(FILE *out, uint16_t key)
{
    static const char *const names[] = {
        "mandatory", "alpn",    "no-default-alpn",          "port", "ipv4hint", "ech",
        "ipv6hint",  "dohpath", [SVCB_DOCPATH] = "docpath",
    };

    if (key < COUNT_OF(names) && names[key])
        fputs(names[key], out);
    else
        fprintf(out, "key%u", key);
}

/* Commas and backslashes in a list's item are escaped twice (RFC 9460 appendix A.1). */
static void put_list_item(FILE *out, const struct doc_reader *item)
{
    for (size_t i = 0; i < item->len; i++) {
        if (item->buf[i] == ',' || item->buf[i] == '\\')
            fputs("\\\\", out);
        encode_string(out, &item->buf[i], 1);
    }
}

static void put_item(FILE *out, uint16_t key, struct doc_reader *item)
{
    if (key == SVCB_MANDATORY)
        put_key(out, doc_reader_u16(item));
    else if (key == SVCB_PORT)
        fprintf(out, "%u", doc_reader_u16(item));
    else if (key == SVCB_IPV4HINT || key == SVCB_IPV6HINT)
        encode_address(out, item->buf, item->len);
    else if (key == SVCB_ECH)
        encode_base64(out, item->buf, item->len);
    else if (key == SVCB_ALPN || key == SVCB_DOCPATH)
        put_list_item(out, item);
    else
        encode_string(out, item->buf, item->len);
}

static void put_value(FILE *out, struct svcb_param *param)
{
    const char *quote = param->key == SVCB_ALPN || param->key > SVCB_IPV6HINT ? "\"" : "";
    struct doc_reader item;

    fprintf(out, "=%s", quote);
    for (const char *comma = ""; svcb_next_item(param, &item); comma = ",") {
        fputs(comma, out);
        put_item(out, param->key, &item);
    }
    fputs(quote, out);
}

bool svcb_put_params(FILE *out, struct doc_reader *r)
{
    struct svcb_param param = { 0 };

    while (svcb_next_param(r, &param)) {
        fputc(' ', out);
        put_key(out, param.key);
        if (param.value.len > 0)
            put_value(out, &param);
    }
    return !r->failed;
}
