#include "daemon/gateway/signatures.h"

#include "daemon/gateway/proxy/options.h"

struct subject {
    struct doc_group_binding request;
    uint64_t content; /* a keyed hash of all but Max-Age */
};

static struct proxy_key key_of(const struct client *client, struct doc_response response,
                               struct subject *subject)
{
    uint8_t plain[MESSAGE_MAX];

    response.max_age = 0;
    subject->request = client->group_binding;
    subject->content =
        hash_bytes(plain, doc_response_write(&response, &(struct doc_coap_header){ 0 }, NULL, plain,
                                             sizeof plain));
    return (struct proxy_key){ client->group, (const uint8_t *)subject, sizeof *subject };
}

size_t signatures_reuse(struct gateway *gateway, const struct client *client,
                        const struct doc_response *response, uint8_t *out)
{
    struct subject subject;
    struct proxy_key key = key_of(client, *response, &subject);
    const struct proxy_entry *entry = proxy_cache_find(&gateway->signatures, &key);
    struct doc_coap_header header = client->header;
    struct option_edits edits = { 0 };
    uint32_t signed_max_age = 0;

    /* The outer Max-Age can only shorten the one under the signature. */
    if (!entry || !doc_coap_find_uint(&entry->response, DOC_COAP_MAX_AGE, &signed_max_age) ||
        signed_max_age < response->max_age)
        return 0;
    header.code = entry->response.header.code;
    option_edits_set_uint(&edits, DOC_COAP_MAX_AGE, response->max_age);
    return option_edits_apply(&edits, &header, &entry->response, out, MESSAGE_MAX);
}

void signatures_keep(struct gateway *gateway, const struct client *client,
                     const struct doc_response *response, uint8_t *message, size_t len)
{
    struct subject subject;
    struct proxy_key key = key_of(client, *response, &subject);
    struct doc_coap_message parsed;

    if (doc_coap_parse(&parsed, message, len) == DOC_OK)
        proxy_cache_store(&gateway->signatures, &key, &parsed, response->max_age);
}
