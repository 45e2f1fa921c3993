#include "src/server/request.h"

#include <string.h>

#include "src/coap/uri.h"
#include "src/wire/base64url.h"

static bool read_block(const struct doc_coap_message *m, uint16_t number, bool *present,
                       struct doc_coap_block *block)
{
    *block = (struct doc_coap_block){ .szx = DOC_COAP_SZX_MAX };

    enum doc_status status = doc_coap_find_block(m, number, block);

    *present = status == DOC_OK;
    return status == DOC_OK || status == DOC_AGAIN;
}

static bool fits_its_block(const struct doc_coap_block *block, size_t len)
{
    size_t size = DOC_COAP_BLOCK_SIZE(block->szx);

    return block->more ? len == size : len <= size;
}

uint8_t doc_request_read(struct doc_request *request, const struct doc_coap_message *m)
{
    struct doc_coap_option size2;

    *request = (struct doc_request){
        .message = *m,
        .format = DOC_REQUEST_ABSENT,
        .accept = DOC_REQUEST_ABSENT,
        .observe = DOC_REQUEST_ABSENT,
        .wants_size = doc_coap_find(m, DOC_COAP_SIZE2, &size2),
    };
    doc_coap_find_uint(m, DOC_COAP_CONTENT_FORMAT, &request->format);
    doc_coap_find_uint(m, DOC_COAP_ACCEPT, &request->accept);
    doc_coap_find_uint(m, DOC_COAP_OBSERVE, &request->observe);
    if (!read_block(m, DOC_COAP_BLOCK1, &request->has_block1, &request->block1) ||
        !read_block(m, DOC_COAP_BLOCK2, &request->has_block2, &request->block2))
        return DOC_COAP_BAD_REQUEST;
    if (request->has_block1 && !fits_its_block(&request->block1, m->payload_len))
        return DOC_COAP_BAD_REQUEST;
    return 0;
}

/* RFC 7252 sections 5.4.1, 5.4.3 and 5.4.5. */
static bool is_acceptable(const struct doc_coap_option *option, bool repeated)
{
    switch (option->number) {
    case DOC_COAP_URI_PATH:
    case DOC_COAP_URI_QUERY:
        return true;
    case DOC_COAP_URI_HOST:
    case DOC_COAP_BLOCK1:
    case DOC_COAP_BLOCK2:
        return !repeated;
    case DOC_COAP_URI_PORT:
    case DOC_COAP_ACCEPT:
        return !repeated && option->len <= 2;
    default:
        return option->number % 2 == 0;
    }
}

uint8_t doc_request_check_options(const struct doc_request *request)
{
    struct doc_coap_option option = { 0 };
    uint16_t previous = 0;

    if (doc_request_is_for_proxy(&request->message))
        return DOC_COAP_PROXYING_NOT_SUPPORTED;
    while (doc_coap_next_option(&request->message, &option)) {
        if (!is_acceptable(&option, option.number == previous))
            return DOC_COAP_BAD_OPTION;
        previous = option.number;
    }
    return 0;
}

static bool is_dns_format(uint32_t format)
{
    return format == DOC_FORMAT_DNS || format == DOC_FORMAT_DNS_CBOR;
}

uint8_t doc_request_check_dns(const struct doc_request *request)
{
    uint8_t method = request->message.header.code;
    bool needs_format = method != DOC_COAP_GET && !doc_request_is_bare_follow_up(request);

    if (method != DOC_COAP_FETCH && method != DOC_COAP_POST && method != DOC_COAP_GET)
        return DOC_COAP_METHOD_NOT_ALLOWED;
    if (needs_format && !is_dns_format(request->format))
        return DOC_COAP_UNSUPPORTED_FORMAT;
    if (request->accept != DOC_REQUEST_ABSENT && !is_dns_format(request->accept))
        return DOC_COAP_NOT_ACCEPTABLE;
    return 0;
}

bool doc_request_is_for_proxy(const struct doc_coap_message *m)
{
    struct doc_coap_option option;

    return doc_coap_find(m, DOC_COAP_PROXY_URI, &option) ||
           doc_coap_find(m, DOC_COAP_PROXY_SCHEME, &option);
}

static bool next_of(const struct doc_coap_message *m, uint16_t number,
                    struct doc_coap_option *option)
{
    while (doc_coap_next_option(m, option))
        if (option->number == number)
            return true;
    return false;
}

static bool has_value(const struct doc_coap_option *option, const uint8_t *value, size_t len)
{
    return option->len == len && memcmp(option->value, value, len) == 0;
}

bool doc_request_has_path(const struct doc_request *request, const char *path)
{
    uint8_t buf[DOC_REQUEST_PATH_MAX + DOC_REQUEST_PATH_MAX / 8];
    struct doc_coap_writer w = { .out = { .buf = buf, .cap = sizeof buf } };

    doc_coap_put_path(&w, path);

    struct doc_coap_message wanted = { .options = buf, .options_len = w.out.len };
    struct doc_coap_option ours = { 0 };
    struct doc_coap_option theirs = { 0 };

    while (next_of(&wanted, DOC_COAP_URI_PATH, &ours))
        if (!next_of(&request->message, DOC_COAP_URI_PATH, &theirs) ||
            !has_value(&theirs, ours.value, ours.len))
            return false;
    if (!next_of(&request->message, DOC_COAP_URI_PATH, &theirs))
        return true;
    /* One empty segment also spells the root (RFC 7252 section 6.5). */
    return w.out.len == 0 && theirs.len == 0 &&
           !next_of(&request->message, DOC_COAP_URI_PATH, &theirs);
}

bool doc_request_has_etag(const struct doc_coap_message *m, const uint8_t *etag, size_t len)
{
    struct doc_coap_option option = { 0 };

    while (next_of(m, DOC_COAP_ETAG, &option))
        if (has_value(&option, etag, len))
            return true;
    return false;
}

bool doc_request_is_bare_follow_up(const struct doc_request *request)
{
    /* Some clients repeat their last Block1 request, which holds only the end of the question. */
    return request->block2.number > 0 && request->message.header.code != DOC_COAP_GET &&
           (request->message.payload_len == 0 || request->block1.number > 0);
}

uint16_t doc_request_query_format(const struct doc_request *request)
{
    bool is_cbor =
        request->message.header.code != DOC_COAP_GET && request->format == DOC_FORMAT_DNS_CBOR;

    return is_cbor ? DOC_FORMAT_DNS_CBOR : DOC_FORMAT_DNS;
}

uint16_t doc_request_answer_format(const struct doc_request *request)
{
    return is_dns_format(request->accept) ? (uint16_t)request->accept
                                          : doc_request_query_format(request);
}

uint8_t doc_request_get_query(const struct doc_request *request, struct doc_writer *out)
{
    static const char name[] = "dns=";
    const size_t name_len = sizeof name - 1;
    struct doc_coap_option option = { 0 };

    while (next_of(&request->message, DOC_COAP_URI_QUERY, &option)) {
        if (option.len < name_len || memcmp(option.value, name, name_len) != 0)
            continue;
        if (doc_base64url_decode(out, option.value + name_len, option.len - name_len))
            return 0;
        break;
    }
    return DOC_COAP_BAD_REQUEST;
}

size_t doc_block_offset(const struct doc_coap_block *block)
{
    return block->number * DOC_COAP_BLOCK_SIZE(block->szx);
}
