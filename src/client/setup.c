/* Turning a configuration into a client. */
#include "src/client/edhoc.h"
#include "src/client/state.h"

#define BLOCK_SIZES (16U | 32 | 64 | 128 | 256 | 512 | 1024)
#define DEFAULT_TIMEOUT_MS UINT32_C(60000)

static bool copy_id(struct doc_oscore_field *field, const struct doc_bytes *id)
{
    if (id->len > sizeof field->bytes)
        return false;
    *field = (struct doc_oscore_field){ .len = (uint8_t)id->len };
    doc_copy(field->bytes, id->data, id->len);
    return true;
}

static enum doc_status use_key(struct doc_client_state *c, const struct doc_config *config)
{
    const struct doc_key *key = config->key;
    struct doc_oscore_params params;

    params.master_secret = key->master_secret.data;
    params.master_secret_len = key->master_secret.len;
    params.master_salt = key->master_salt.data;
    params.master_salt_len = key->master_salt.len;
    params.id_context = key->id_context.data;
    params.id_context_len = key->id_context.len;
    if (!c->port.load || !c->port.save || !copy_id(&params.sender_id, &key->sender_id) ||
        !copy_id(&params.recipient_id, &key->recipient_id))
        return DOC_INVALID;
    c->endpoint.oscore = &c->oscore;
    enum doc_status status = doc_oscore_derive(&c->oscore, &params);
    return status == DOC_OK ? doc_slots_load(&c->sequence, &c->port, config->retained) : status;
}

static DOC_NOINLINE enum doc_status check(const struct doc_config *config)
{
    unsigned block = config->block_size;

    if ((!DOC_WITH_OSCORE && config->key) || (!DOC_WITH_BLOCKS && block != 0) ||
        (!DOC_WITH_PROXY && config->origin_host) || (!DOC_WITH_CBOR && config->cbor) ||
        (!DOC_WITH_CACHE && config->cache) || (!DOC_WITH_EDHOC && config->edhoc_key))
        return DOC_UNSUPPORTED;
    /* A forgotten key must not turn protection off. */
    if (config->without_oscore + (config->key != NULL) + (config->edhoc_key != NULL) != 1 ||
        !config->port.random)
        return DOC_INVALID;
    if ((block & (block - 1)) != 0 || (block & ~BLOCK_SIZES) != 0)
        return DOC_INVALID;
    return config->path && config->path[0] != '/' ? DOC_INVALID : DOC_OK;
}

static void copy_settings(struct doc_client_state *c, const struct doc_config *config)
{
    c->port = config->port;
    c->cbor = config->cbor;
    c->ack_timeout_ms = config->ack_timeout_ms ? config->ack_timeout_ms : DOC_COAP_ACK_TIMEOUT_MS;
    c->timeout_ms = config->timeout_ms ? config->timeout_ms : DEFAULT_TIMEOUT_MS;
    if (c->timeout_ms > INT32_MAX) /* a later time would look like an earlier one */
        c->timeout_ms = INT32_MAX;
    c->on_refusal = config->on_refusal;
    c->endpoint.method = DOC_COAP_FETCH;
    c->endpoint.path = config->path;
    c->endpoint.block_size = config->block_size;
    if (DOC_WITH_PROXY && config->origin_host) {
        c->endpoint.proxy_scheme = "coap";
        c->endpoint.host = config->origin_host;
        c->endpoint.port = config->origin_port;
    }
    if (DOC_WITH_CACHE && config->cache)
        c->cache = (struct doc_client_cache){ config->cache, config->cache_size, 0 };
}

enum doc_status doc_client_init(struct doc_client *client, const struct doc_config *config)
{
    struct doc_client_state *c = doc_zero(client, sizeof *client);
    enum doc_status status = check(config);

    if (status != DOC_OK)
        return status;
    copy_settings(c, config);
    /* The server may remember the message IDs from before a reset (RFC 7252 section 4.4). */
    if (!c->port.random(c->port.user, (uint8_t *)&c->next_id, sizeof c->next_id))
        return DOC_RANDOM_FAILED;
    c->next_tag = c->next_id;
    if (DOC_WITH_OSCORE && config->key)
        status = use_key(c, config);
    if (DOC_WITH_EDHOC && config->edhoc_key)
        status = doc_client_edhoc_init(c, config);
    c->ready = status == DOC_OK;
    return status;
}
