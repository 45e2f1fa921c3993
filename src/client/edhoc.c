#include "src/client/edhoc.h"

#if DOC_WITH_EDHOC

#include "src/edhoc/initiator.h"

struct doc_client_edhoc {
    struct doc_credential own, gateway;
    struct doc_initiator initiator;
};

_Static_assert(sizeof(struct doc_client_edhoc) <= sizeof(struct doc_edhoc_state),
               "doc_edhoc_state is too small");

static bool read_credential(struct doc_credential *credential, const struct doc_bytes *ccs)
{
    return ccs->data &&
           doc_credential_read(credential, (struct doc_span){ ccs->data, ccs->len }) == DOC_OK &&
           credential->key.curve == DOC_CURVE_P256 && credential->kid.bytes;
}

enum doc_status doc_client_edhoc_init(struct doc_client_state *c, const struct doc_config *config)
{
    const struct doc_edhoc_key *key = config->edhoc_key;

    if (!config->edhoc_state || key->private_key.len != DOC_CURVE_LEN)
        return DOC_INVALID;
    struct doc_client_edhoc *e = doc_zero(config->edhoc_state, sizeof *config->edhoc_state);

    if (!read_credential(&e->own, &key->credential) ||
        !read_credential(&e->gateway, &key->gateway_credential))
        return DOC_INVALID;
    e->initiator.own = (struct doc_edhoc_identity){ &e->own, key->private_key.data };
    e->initiator.responder = &e->gateway;
    e->initiator.random = c->port.random;
    e->initiator.user = c->port.user;
    c->edhoc = e;
    enum doc_status status = doc_credential_check_secret(&e->own, key->private_key.data);

    return status == DOC_MISMATCH ? DOC_INVALID : status;
}

enum doc_status doc_client_edhoc_write(struct doc_client_state *c, struct doc_lookup_state *l)
{
    struct doc_exchange *x = &l->exchange;
    struct doc_writer out = { x->body + x->body_len, x->body_cap - x->body_len, 0, false };
    enum doc_status status = doc_initiator_write(&c->edhoc->initiator, x, &l->header,
                                                 doc_client_uptime_ms(c), &out, &l->attempt);

    l->datagram_len = (uint16_t)out.len;
    if (status == DOC_AGAIN) {
        l->phase = DOC_REQUEST_UNWRITTEN;
        doc_lookup_wait(c, l, c->ack_timeout_ms); /* in case that other lookup ends */
    }
    return status;
}

enum doc_status doc_client_edhoc_read(struct doc_client_state *c, struct doc_lookup_state *l,
                                      const struct doc_coap_message *response)
{
    struct doc_initiator *initiator = &c->edhoc->initiator;
    enum doc_status status =
        doc_initiator_read(initiator, &l->exchange, &l->attempt, response, doc_client_uptime_ms(c));

    if (initiator->has_new_context)
        for (struct doc_lookup_state *other = c->lookups; other; other = other->next)
            doc_lookup_advance(c, other, DOC_AGAIN);
    return status;
}

void doc_client_edhoc_leave(struct doc_client_state *c, const struct doc_lookup_state *l)
{
    doc_initiator_leave(&c->edhoc->initiator, &l->exchange);
}

#endif
