#include "src/host/record.h"

#include <string.h>

_Static_assert(offsetof(struct doc_host_request, data) == DOC_HOST_REQUEST_HEADER_LEN,
               "a request is sent as it lies in memory");

static void begin_request(struct doc_host_request *request, enum doc_host_kind kind,
                          size_t address_len, size_t len)
{
    request->version = DOC_HOST_VERSION;
    request->kind = (uint8_t)kind;
    request->address_len = (uint8_t)address_len;
    request->len = (uint8_t)len;
    request->data[len] = request->data[len + 1] = 0;
}

bool doc_host_request_by_name(struct doc_host_request *request, const char *name,
                              size_t address_len)
{
    size_t len = strlen(name);

    if (len == 0 || len > UINT8_MAX)
        return false;
    begin_request(request, DOC_HOST_BY_NAME, address_len, len);
    for (size_t i = 0; i < len; i++)
        request->data[i] = (uint8_t)doc_text_lower(name[i]);
    return true;
}

void doc_host_request_by_address(struct doc_host_request *request, const uint8_t *address,
                                 size_t len)
{
    static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };

    if (len == 16 && memcmp(address, mapped, sizeof mapped) == 0) {
        address += sizeof mapped;
        len = 4;
    }
    begin_request(request, DOC_HOST_BY_ADDRESS, 0, len);
    memcpy(request->data, address, len);
}

void doc_host_request_set_overrides(struct doc_host_request *request, const char *text)
{
    memcpy(request->data + request->len + 1, text, strlen(text) + 1);
}

const char *doc_host_request_overrides(const struct doc_host_request *request)
{
    return (const char *)request->data + request->len + 1;
}

size_t doc_host_request_len(const struct doc_host_request *request)
{
    const char *overrides = doc_host_request_overrides(request);

    return DOC_HOST_REQUEST_HEADER_LEN + (size_t)request->len +
           (overrides[0] ? strlen(overrides) + 2 : 0);
}

bool doc_host_request_wants(const struct doc_host_request *request, size_t address_len)
{
    return request->kind == DOC_HOST_BY_NAME &&
           (request->address_len == 0 || request->address_len == address_len);
}

bool doc_host_request_is_whole(const uint8_t *bytes, size_t len)
{
    return len >= DOC_HOST_REQUEST_HEADER_LEN &&
           len - DOC_HOST_REQUEST_HEADER_LEN >= bytes[offsetof(struct doc_host_request, len)];
}

static bool is_address_len(size_t len)
{
    return len == 4 || len == 16;
}

/* They come in the same write as the request, so they are there whole or not at all. */
static void read_overrides(struct doc_host_request *request, const uint8_t *rest, size_t len)
{
    bool is_text = request->kind == DOC_HOST_BY_NAME && len >= 2 &&
                   len <= 1 + DOC_HOST_OVERRIDES_MAX && rest[0] == 0 && rest[len - 1] == 0;

    doc_host_request_set_overrides(request, is_text ? (const char *)rest + 1 : "");
}

bool doc_host_request_read(struct doc_host_request *request, const uint8_t *bytes, size_t len)
{
    if (!doc_host_request_is_whole(bytes, len))
        return false;
    memcpy(request, bytes, DOC_HOST_REQUEST_HEADER_LEN);
    memcpy(request->data, bytes + DOC_HOST_REQUEST_HEADER_LEN, request->len);
    request->data[request->len] = 0;
    size_t end = DOC_HOST_REQUEST_HEADER_LEN + (size_t)request->len;

    read_overrides(request, bytes + end, len - end);
    if (request->version != DOC_HOST_VERSION)
        return false;
    if (request->kind == DOC_HOST_BY_ADDRESS)
        return request->address_len == 0 && is_address_len(request->len);
    return request->kind == DOC_HOST_BY_NAME && !memchr(request->data, 0, request->len) &&
           (request->address_len == 0 || is_address_len(request->address_len));
}

void doc_host_record_begin(struct doc_writer *w, enum doc_host_status status, uint32_t ttl)
{
    doc_writer_u8(w, (uint8_t)status);
    doc_writer_u32(w, ttl);
}

void doc_host_record_add_name(struct doc_writer *w, struct doc_text name)
{
    uint8_t *item = doc_writer_reserve(w, name.len + 2);

    if (!item)
        return;
    item[0] = 0;
    memcpy(item + 1, name.at, name.len);
    item[name.len + 1] = 0;
}

void doc_host_record_add_address(struct doc_writer *w, const uint8_t *address, size_t len)
{
    uint8_t *item = doc_writer_reserve(w, len + 1);

    if (!item)
        return;
    item[0] = (uint8_t)len;
    memcpy(item + 1, address, len);
}

bool doc_host_record_next(struct doc_reader *items, struct doc_host_item *item)
{
    if (items->failed || items->pos == items->len)
        return false;
    *item = (struct doc_host_item){ .address_len = doc_reader_u8(items) };

    const uint8_t *start = items->buf + items->pos;
    const uint8_t *end = item->address_len ? NULL : memchr(start, 0, items->len - items->pos);

    if (is_address_len(item->address_len)) {
        item->address = doc_reader_take(items, item->address_len);
    } else if (end) {
        item->name = (struct doc_text){ (const char *)start, (size_t)(end - start) };
        items->pos += item->name.len + 1;
    } else {
        items->failed = true;
    }
    return !items->failed;
}

static bool count_items(struct doc_host_record *record, const struct doc_host_request *request)
{
    struct doc_reader items = record->items;
    struct doc_host_item item;

    while (doc_host_record_next(&items, &item)) {
        if (item.address_len ? !doc_host_request_wants(request, item.address_len)
                             : !doc_host_name_is_valid(item.name))
            return false;
        record->name_count += item.address_len == 0;
        record->ipv4_count += item.address_len == 4;
        record->ipv6_count += item.address_len == 16;
    }
    return !items.failed;
}

bool doc_host_record_read(struct doc_host_record *record, const struct doc_host_request *request,
                          const uint8_t *bytes, size_t len)
{
    struct doc_reader r = { .buf = bytes, .len = len };
    uint8_t status = doc_reader_u8(&r);
    uint32_t ttl = doc_reader_u32(&r);

    if (r.failed || status > DOC_HOST_UNAVAILABLE || ttl > INT32_MAX)
        return false;
    *record = (struct doc_host_record){ .status = status, .ttl = ttl, .items = r };
    if (status != DOC_HOST_FOUND)
        return r.pos == r.len;
    return count_items(record, request) && record->name_count > 0 &&
           (request->kind == DOC_HOST_BY_ADDRESS || record->ipv4_count + record->ipv6_count > 0);
}
