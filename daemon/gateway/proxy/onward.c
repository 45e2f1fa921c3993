#include "daemon/gateway/proxy/onward.h"

#include <string.h>

#include "daemon/gateway/proxy/options.h"

enum { HOP_LIMIT_MAX = 255 };

bool onward_has_unknown_unsafe_option(const struct doc_coap_message *m)
{
    struct doc_coap_option option = { 0 };

    while (doc_coap_next_option(m, &option)) {
        switch (option.number) {
        case DOC_COAP_URI_HOST:
        case DOC_COAP_OBSERVE:
        case DOC_COAP_URI_PORT:
        case DOC_COAP_URI_PATH:
        case DOC_COAP_MAX_AGE:
        case DOC_COAP_URI_QUERY:
        case DOC_COAP_BLOCK2:
        case DOC_COAP_BLOCK1:
        case DOC_COAP_PROXY_URI:
        case DOC_COAP_PROXY_SCHEME:
            break;
        case DOC_COAP_NO_RESPONSE: /* empty, it suppresses nothing (RFC 7967 section 2.1) */
            if (option.len > 0)
                return true;
            break;
        default:
            if (option.number & 2U)
                return true;
        }
    }
    return false;
}

/* RFC 7252 section 5.4.6, and RFC 8768 section 3. */
static bool is_in_cache_key(uint16_t number)
{
    return (number & 0x1eU) != 0x1c && number != DOC_COAP_HOP_LIMIT;
}

static bool has_any_of(const struct doc_coap_option *option, const char *characters)
{
    for (size_t i = 0; i < option->len; i++)
        if (strchr(characters, option->value[i])) /* which finds a NUL too */
            return true;
    return false;
}

/* The URI from Proxy-Scheme, Uri-Host and Uri-Port, without the path. */
static bool compose_uri(const struct doc_coap_message *m, char *out, size_t cap)
{
    struct doc_coap_option scheme;
    struct doc_coap_option host;
    uint32_t port = 0;
    char port_text[16] = "";

    if (!doc_coap_find(m, DOC_COAP_PROXY_SCHEME, &scheme) || has_any_of(&scheme, ":/") ||
        !doc_coap_find(m, DOC_COAP_URI_HOST, &host) || has_any_of(&host, "/?#") || host.len == 0 ||
        scheme.len + host.len + sizeof "://[]" + sizeof port_text > cap)
        return false;
    if (doc_coap_find_uint(m, DOC_COAP_URI_PORT, &port))
        text_format(port_text, sizeof port_text, ":%u", (unsigned)port);

    bool needs_brackets = host.value[0] != '[' && has_any_of(&host, ":");

    text_format(out, cap, "%.*s://%s%.*s%s%s", (int)scheme.len, (const char *)scheme.value,
                needs_brackets ? "[" : "", (int)host.len, (const char *)host.value,
                needs_brackets ? "]" : "", port_text);
    return true;
}

static bool read_target(struct uri *target, const struct doc_coap_message *m, bool *has_path)
{
    struct doc_coap_option uri;
    struct error ignored;
    char text[URI_MAX];

    *has_path = doc_coap_find(m, DOC_COAP_PROXY_URI, &uri);
    if (!*has_path)
        return compose_uri(m, text, sizeof text) && uri_parse(target, text, &ignored);
    if (uri.len >= sizeof text || has_any_of(&uri, ""))
        return false;
    text_format(text, sizeof text, "%.*s", (int)uri.len, (const char *)uri.value);
    return uri_parse(target, text, &ignored);
}

/* hops_left is 0 for a request without Hop-Limit. */
static struct option_edits edits_for(const struct onward *onward, bool has_path, uint32_t hops_left)
{
    const struct uri *target = &onward->target;
    struct option_edits edits = { 0 };

    if (target->address.sa.sa_family == AF_UNSPEC)
        option_edits_set(&edits, DOC_COAP_URI_HOST, target->host, strlen(target->host));
    else
        option_edits_remove(&edits, DOC_COAP_URI_HOST);
    /* The cache checks the client's ETags itself, and needs the body for others. */
    if (onward->cacheable)
        option_edits_remove(&edits, DOC_COAP_ETAG);
    /* The client then gets a response without Observe, and polls (RFC 7641 section 5). */
    option_edits_remove(&edits, DOC_COAP_OBSERVE);
    option_edits_remove(&edits, DOC_COAP_URI_PORT);
    if (has_path) {
        option_edits_set_from_uri(&edits, DOC_COAP_URI_PATH, target->path);
        option_edits_set_from_uri(&edits, DOC_COAP_URI_QUERY, target->path);
    }
    if (hops_left > 0)
        option_edits_set_uint(&edits, DOC_COAP_HOP_LIMIT, hops_left);
    option_edits_remove(&edits, DOC_COAP_PROXY_URI);
    option_edits_remove(&edits, DOC_COAP_PROXY_SCHEME);
    /* It marks a stub's retry, which here joins the request that is already on its way. */
    option_edits_remove(&edits, DOC_COAP_NO_RESPONSE);
    return edits;
}

static void classify(struct onward *onward, const struct doc_coap_message *request)
{
    struct doc_coap_option option;
    uint8_t method = request->header.code;
    /* OSCORE's outer FETCH is either an Observe request, or one that is meant to be cached. */
    bool is_protected_observe = doc_coap_find(request, DOC_COAP_OSCORE, &option) &&
                                doc_coap_find(request, DOC_COAP_OBSERVE, &option);

    onward->cacheable =
        (method == DOC_COAP_GET || method == DOC_COAP_FETCH) && !is_protected_observe;
}

static bool make_key(struct onward *onward)
{
    struct option_edits edits = { .keep = is_in_cache_key };
    struct doc_coap_message m;

    if (onward->len == 0 || doc_coap_parse(&m, onward->message, onward->len) != DOC_OK)
        return false;
    onward->key_len = option_edits_apply(&edits, &m.header, &m, onward->key, sizeof onward->key);
    return onward->key_len > 0;
}

uint8_t onward_make(struct onward *onward, const struct doc_coap_message *request)
{
    struct doc_coap_header header = { .code = request->header.code };
    uint32_t hops = 0;
    bool has_hops = doc_coap_find_uint(request, DOC_COAP_HOP_LIMIT, &hops);
    bool has_path;

    if (onward_has_unknown_unsafe_option(request))
        return DOC_COAP_BAD_OPTION;
    if (has_hops && (hops == 0 || hops > HOP_LIMIT_MAX))
        return DOC_COAP_BAD_REQUEST;
    if (hops == 1)
        return DOC_COAP_HOP_LIMIT_REACHED;
    if (!read_target(&onward->target, request, &has_path))
        return DOC_COAP_PROXYING_NOT_SUPPORTED;
    classify(onward, request);

    struct option_edits edits = edits_for(onward, has_path, has_hops ? hops - 1 : 0);

    onward->len =
        option_edits_apply(&edits, &header, request, onward->message, sizeof onward->message);
    return make_key(onward) ? 0 : DOC_COAP_TOO_LARGE;
}
