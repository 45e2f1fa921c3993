/* Deterministic requests: the nonce is fixed, and the key comes from a hash of the request. */
#include <string.h>

#include "src/cose/kdf.h"
#include "src/group/object.h"

static const struct doc_oscore_field fixed_piv = { 1, { 0 } };

static struct doc_span client_key(const struct doc_group *group)
{
    return (struct doc_span){ group->keys.sender_key, sizeof group->keys.sender_key };
}

static enum doc_status hash_request(const struct doc_group *group, const struct doc_group_object *o,
                                    uint8_t *hash)
{
    const struct doc_span parts[] = { client_key(group),
                                      o->external_aad,
                                      { o->text, o->text_len } };

    return doc_crypto_hash(parts, 3, hash);
}

static enum doc_status transform(const struct doc_group *group, const struct doc_group_object *o,
                                 const uint8_t *hash, bool seal)
{
    uint8_t key[DOC_AEAD_KEY_LEN];
    enum doc_status status =
        doc_group_kdf(group, client_key(group), (struct doc_span){ hash, DOC_HASH_LEN },
                      &group->keys.sender_id, "Key", key);

    if (status == DOC_OK)
        status = seal ? doc_group_object_seal(o, key) : doc_group_object_open(o, key);
    doc_crypto_wipe(key, sizeof key);
    return status;
}

/* Nothing stops a replay, so a request must have no side effects. */
static bool is_safe(uint8_t code)
{
    return code == DOC_COAP_GET || code == DOC_COAP_FETCH;
}

static const uint8_t *find_hash(const struct doc_coap_message *m)
{
    struct doc_coap_option option;

    return doc_coap_find(m, DOC_COAP_REQUEST_HASH, &option) && option.len == DOC_HASH_LEN
               ? option.value
               : NULL;
}

void doc_group_put_request_option(struct doc_coap_writer *w, const struct doc_group *group)
{
    doc_oscore_put_request_option(w, &group->keys, &fixed_piv);
}

void doc_group_begin_request(struct doc_coap_writer *w, uint8_t code)
{
    static const uint8_t not_yet_known[DOC_HASH_LEN] = { 0 };

    doc_coap_put_option(w, DOC_COAP_REQUEST_HASH, not_yet_known, sizeof not_yet_known);
    doc_oscore_begin_inner(w, code);
}

enum doc_status doc_group_seal_request(const struct doc_group *group, struct doc_coap_writer *w,
                                       struct doc_group_binding *binding)
{
    struct doc_group_object o;
    struct doc_coap_message m;
    enum doc_status status = doc_group_object_finish(&o, group, NULL, w, &m);

    if (status != DOC_OK)
        return status;
    const uint8_t *place = find_hash(&m);
    if (!place || !is_safe(o.text[0]))
        return DOC_INVALID;
    status = hash_request(group, &o, binding->hash);
    if (status != DOC_OK)
        return status;
    memcpy(w->out.buf + (place - w->out.buf), binding->hash, sizeof binding->hash);
    return transform(group, &o, binding->hash, true);
}

bool doc_group_is_addressed(const struct doc_group *group, const struct doc_oscore_option *option)
{
    return option->has_kid && option->kid_context &&
           doc_group_option_fits(group, option, &group->keys.sender_id);
}

enum doc_status doc_group_open_request(const struct doc_group *group,
                                       const struct doc_coap_message *outer,
                                       struct doc_coap_message *inner,
                                       struct doc_group_binding *binding)
{
    struct doc_group_object o;
    const uint8_t *claimed = find_hash(outer);
    enum doc_status status = doc_group_object_read(&o, group, NULL, outer);

    if (status != DOC_OK)
        return status;
    if (!claimed || !doc_group_is_addressed(group, &o.option) ||
        !doc_oscore_field_equal(&o.option.piv, &fixed_piv))
        return DOC_MISMATCH;
    status = transform(group, &o, claimed, false);
    if (status == DOC_OK)
        status = hash_request(group, &o, binding->hash);
    if (status != DOC_OK)
        return status;
    /* Or a member could have the answer to one question cached under the hash of another. */
    if (!doc_secrets_equal(claimed, binding->hash, sizeof binding->hash))
        return DOC_FORGED;
    status = doc_group_object_inner(&o, outer, inner);
    return status == DOC_OK && !is_safe(inner->header.code) ? DOC_REFUSED : status;
}
