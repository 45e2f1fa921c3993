/* The sending half of CoAP's message layer: confirmable requests, their repeats, and timers. */
#include "src/client/edhoc.h"
#include "src/client/state.h"

/* OSCORE binds a response to its request. Without it the token must (RFC 7252 section 5.3.1). */
enum { PROTECTED_TOKEN_LEN = 2, RANDOM_TOKEN_LEN = 4 };

static uint8_t *datagram_of(const struct doc_lookup_state *l)
{
    return l->exchange.body + l->exchange.body_len;
}

/* A new request has its own message ID, token and sequence number. */
static DOC_NOINLINE enum doc_status write_request(struct doc_client_state *c,
                                                  struct doc_lookup_state *l)
{
    struct doc_coap_header *header = &l->header;
    struct doc_exchange *x = &l->exchange;
    uint32_t sequence = 0;

    header->type = DOC_COAP_CON;
    header->id = c->next_id++;
    header->token_len = RANDOM_TOKEN_LEN;
    if (DOC_USES_EDHOC(c) || (DOC_WITH_OSCORE && c->endpoint.oscore)) {
        enum doc_status status =
            DOC_USES_EDHOC(c) ? DOC_OK : doc_slots_take(&c->sequence, &c->port, &sequence);

        if (status != DOC_OK)
            return status;
        header->token_len = PROTECTED_TOKEN_LEN;
        doc_store_u16(header->token, header->id);
    } else if (!c->port.random(c->port.user, header->token, header->token_len)) {
        return DOC_RANDOM_FAILED;
    }
    l->phase = DOC_REQUEST_SENT;
    if (DOC_USES_EDHOC(c))
        return doc_client_edhoc_write(c, l);

    size_t len;
    enum doc_status status = doc_exchange_write(x, header, sequence, datagram_of(l),
                                                x->body_cap - x->body_len, &len, &l->attempt);

    l->datagram_len = (uint16_t)len;
    return status;
}

/*
 * Makes the datagram that is due. A server that has restarted, or has forgotten its response, can
 * never answer the same bytes again; so a spent request is replaced, while the back-off goes on.
 */
static enum doc_status prepare(struct doc_client_state *c, struct doc_lookup_state *l)
{
    if (l->phase == DOC_REQUEST_UNWRITTEN || !doc_retransmit_next(&l->timer)) {
        uint8_t random;

        if (!c->port.random(c->port.user, &random, 1))
            return DOC_RANDOM_FAILED;
        doc_retransmit_start(&l->timer, c->ack_timeout_ms, random);
    } else if (l->phase == DOC_REQUEST_SENT) {
        return DOC_OK;
    }
    return write_request(c, l);
}

/* Times are compared by their difference, so the clock may wrap between them. */
static uint32_t until(uint32_t then_ms, uint64_t now_ms)
{
    uint32_t wait_ms = then_ms - (uint32_t)now_ms;

    return wait_ms > INT32_MAX ? 0 : wait_ms;
}

static uint32_t lookup_wait_ms(const struct doc_lookup_state *l, uint64_t now_ms)
{
    uint32_t due_ms = until(l->due_ms, now_ms);
    uint32_t end_ms = until(l->end_ms, now_ms);

    return due_ms < end_ms ? due_ms : end_ms;
}

size_t doc_client_poll(struct doc_client *client, uint64_t now_ms, const uint8_t **datagram)
{
    struct doc_client_state *c = doc_client_enter(client, now_ms);

    if (c->reply_is_due) {
        c->reply_is_due = false;
        *datagram = c->reply;
        return sizeof c->reply;
    }
    for (struct doc_lookup_state *l = c->lookups; l; l = l->next) {
        if (lookup_wait_ms(l, now_ms) > 0)
            continue;
        enum doc_status status = until(l->end_ms, now_ms) > 0 ? prepare(c, l) : l->last_error;
        if (status == DOC_OK) {
            doc_lookup_wait(c, l, l->timer.wait_ms);
            *datagram = datagram_of(l);
            return l->datagram_len;
        }
        if (!DOC_WITH_EDHOC || status != DOC_AGAIN)
            doc_lookup_end(c, l, status);
    }
    return 0;
}

uint32_t doc_client_wait_ms(const struct doc_client *client, uint64_t now_ms)
{
    const struct doc_client_state *c = (const struct doc_client_state *)client;
    uint32_t wait_ms = c->reply_is_due ? 0 : UINT32_MAX;

    for (const struct doc_lookup_state *l = c->lookups; l; l = l->next)
        if (lookup_wait_ms(l, now_ms) < wait_ms)
            wait_ms = lookup_wait_ms(l, now_ms);
    return wait_ms;
}

uint64_t doc_client_deadline_ms(const struct doc_client *client)
{
    uint64_t now_ms = ((const struct doc_client_state *)client)->now_ms;
    uint32_t wait_ms = doc_client_wait_ms(client, now_ms);

    return wait_ms == UINT32_MAX ? UINT64_MAX : now_ms + wait_ms;
}
