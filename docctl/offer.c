#include "docctl/offer.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/text/encode.h"
#include "daemon/text/svcb.h"

/* The parameters of an SVCB record that matter here, by key. An absent one has not `started`. */
struct binding {
    char host[DOC_DNS_NAME_TEXT_MAX];
    struct svcb_param params[SVCB_DOCPATH + 1];
};

/* Frees the text. */
static bool finish_uri(struct uri *uri, struct text *text)
{
    struct error error;
    char *written = text_close(text, true);
    bool usable =
        written && uri_parse(uri, written, &error) && (scheme_traits(uri->scheme) & TRAIT_COAP);

    free(written);
    return usable;
}

static void add_offer(json_object *offers, const struct uri *uri, const char *found_by,
                      json_object *addresses)
{
    json_object *offer = json_object_new_object();

    json_add_text(offer, "uri", uri->text);
    json_add_text(offer, "foundBy", found_by);
    json_add(offer, "addresses", addresses);
    json_add(offers, NULL, offer);
}

/* A reference starts from the server's origin (RFC 6690 section 2.1). */
static void put_base(FILE *out, const struct uri *server, const struct web_link *link)
{
    const char *authority = strstr(server->text, "//") + 2;
    const uint8_t *target = link->target;
    const uint8_t *slash = memchr(target, '/', link->target_len);
    size_t first_len = slash ? (size_t)(slash - target) : link->target_len;

    if (memchr(target, ':', first_len))
        return;
    fprintf(out, "%s:", scheme_name(server->scheme));
    if (link->target_len < 2 || memcmp(target, "//", 2) != 0)
        fprintf(out, "//%.*s%s", (int)strcspn(authority, "/?{"), authority,
                slash == target ? "" : "/");
}

void offers_add_link(json_object *offers, const struct uri *server, json_object *addresses,
                     const struct web_link *link)
{
    struct text text;
    struct uri uri;

    if (!text_open(&text))
        return;
    put_base(text.out, server, link);
    encode_percent(text.out, link->target, link->target_len, "-._~:/?[]@!&()*+,=%");
    if (!finish_uri(&uri, &text))
        return;
    bool same_host = strcmp(uri.host, server->host) == 0;
    add_offer(offers, &uri, "well_known",
              same_host ? json_object_get(addresses) : json_object_new_array());
}

/* RFC 9460 section 8 */
static bool knows_mandatory_keys(struct svcb_param mandatory)
{
    struct doc_reader item;

    while (svcb_next_item(&mandatory, &item)) {
        uint16_t key = doc_reader_u16(&item);
        if (key == SVCB_ECH || (key > SVCB_DOHPATH && key != SVCB_DOCPATH))
            return false;
    }
    return true;
}

static bool read_binding(struct binding *binding, const char *owner, struct doc_reader *rdata)
{
    uint8_t target[DOC_DNS_NAME_MAX];
    struct svcb_param param = { 0 };

    if (!doc_dns_name_read(rdata, target) ||
        (target[0] == 0 && !doc_dns_name_from_text(target, owner)))
        return false;
    doc_dns_name_lower(target);
    doc_dns_name_to_text(binding->host, target);
    while (svcb_next_param(rdata, &param))
        if (param.key < COUNT_OF(binding->params))
            binding->params[param.key] = param;
    return !rdata->failed && binding->params[SVCB_DOCPATH].started &&
           knows_mandatory_keys(binding->params[SVCB_MANDATORY]);
}

static bool has_item(struct svcb_param list, const char *text)
{
    struct doc_reader item;

    while (svcb_next_item(&list, &item))
        if (item.len == strlen(text) && memcmp(item.buf, text, item.len) == 0)
            return true;
    return false;
}

static void put_uri(FILE *out, const char *scheme, const struct binding *binding)
{
    struct svcb_param port = binding->params[SVCB_PORT];
    struct svcb_param path = binding->params[SVCB_DOCPATH];
    struct doc_reader segment;

    fprintf(out, "%s://", scheme);
    encode_percent(out, (const uint8_t *)binding->host, strlen(binding->host), "-._");
    if (port.started)
        fprintf(out, ":%u", doc_reader_u16(&port.value));
    if (path.value.len == 0)
        fputc('/', out);
    while (svcb_next_item(&path, &segment)) {
        fputc('/', out);
        encode_percent(out, segment.buf, segment.len, "-._~");
    }
}

/* Each family gets half of the room. */
static void add_hints(json_object *addresses, struct svcb_param hints)
{
    struct doc_reader item;

    for (int i = 0; i < OFFER_ADDRESSES_MAX / 2 && svcb_next_item(&hints, &item); i++)
        json_add_owned(addresses, NULL, encode_to_text(encode_address, item.buf, item.len));
}

static void add_transport(json_object *offers, const struct binding *binding, const char *alpn,
                          const char *scheme)
{
    struct text text;
    struct uri uri;

    if (!has_item(binding->params[SVCB_ALPN], alpn) || !text_open(&text))
        return;
    put_uri(text.out, scheme, binding);
    if (!finish_uri(&uri, &text) || uri.address.sa.sa_family != AF_UNSPEC)
        return;
    json_object *addresses = json_object_new_array();
    add_hints(addresses, binding->params[SVCB_IPV6HINT]);
    add_hints(addresses, binding->params[SVCB_IPV4HINT]);
    add_offer(offers, &uri, "svcb", addresses);
}

void offers_add_svcb(json_object *offers, const char *owner, struct doc_reader *rdata)
{
    struct binding binding = { 0 };

    if (!read_binding(&binding, owner, rdata))
        return;
    add_transport(offers, &binding, "co", "coaps");
    add_transport(offers, &binding, "coap", "coaps+tcp");
}
