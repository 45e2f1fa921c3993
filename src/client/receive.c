/* The receiving half of CoAP's message layer: finding a datagram's lookup, and acknowledging. */
#include "src/client/edhoc.h"
#include "src/client/state.h"

/* After an empty ACK we wait 2^3 ACK timeouts for the response, and twice as long each time. */
enum { SEPARATE_WAIT_FIRST_SHIFT = 3, SEPARATE_WAIT_DOUBLINGS_MAX = 8 };

static void reply(struct doc_client_state *c, enum doc_coap_type type, uint16_t id)
{
    c->reply[0] = (uint8_t)(0x40U | type << 4); /* version 1 and no token; the code stays 0 */
    doc_store_u16(c->reply + 2, id);
    c->reply_is_due = true;
}

/* A separate response comes again if our ACK was lost, and then gets another (section 4.5). */
static void answer_confirmable(struct doc_client_state *c, uint16_t id, bool expected)
{
    if (expected) {
        c->has_acked = true;
        c->acked_id = id;
    }
    reply(c, c->has_acked && c->acked_id == id ? DOC_COAP_ACK : DOC_COAP_RST, id);
}

static DOC_NOINLINE bool has_token(const struct doc_lookup_state *l,
                                   const struct doc_coap_header *header)
{
    return header->token_len == l->header.token_len &&
           doc_equal(header->token, l->header.token, header->token_len);
}

static struct doc_lookup_state *find_lookup(const struct doc_client_state *c,
                                            const struct doc_coap_header *header)
{
    bool by_id = header->type == DOC_COAP_ACK || header->type == DOC_COAP_RST;

    for (struct doc_lookup_state *l = c->lookups; l; l = l->next)
        if (l->phase != DOC_REQUEST_UNWRITTEN &&
            (by_id ? header->id == l->header.id : has_token(l, header)))
            return l;
    return NULL;
}

static void await_separate_response(const struct doc_client_state *c, struct doc_lookup_state *l)
{
    if (l->phase != DOC_REQUEST_SENT)
        return;
    l->phase = DOC_REQUEST_SPENT;
    doc_lookup_wait(c, l,
                    (uint32_t)c->ack_timeout_ms << (SEPARATE_WAIT_FIRST_SHIFT + l->empty_acks));
    if (l->empty_acks < SEPARATE_WAIT_DOUBLINGS_MAX)
        l->empty_acks++;
}

/*
 * Anyone could have sent it, so the lookup goes on, and the true response still counts. If it was
 * the server's, the same request would only get it again.
 */
static enum doc_status ignore(struct doc_lookup_state *l, enum doc_status reason)
{
    l->phase = DOC_REQUEST_SPENT;
    l->last_error = (uint8_t)reason;
    return reason;
}

/* What an unprotected response says, if it is one of the errors of RFC 8613 section 8.2. */
static enum doc_status cause_of(const struct doc_coap_message *m)
{
    static const char replay[] = { 'R', 'e', 'p', 'l', 'a', 'y' }; /* section 7.4 */

    if (m->header.code != DOC_COAP_UNAUTHORIZED && m->header.code != DOC_COAP_BAD_REQUEST)
        return DOC_UNPROTECTED;
    if (m->payload_len >= sizeof replay && doc_equal(m->payload, replay, sizeof replay))
        return DOC_SEQUENCE_REFUSED;
    return DOC_KEY_REFUSED;
}

static enum doc_status deliver(struct doc_client_state *c, struct doc_lookup_state *l,
                               const struct doc_coap_message *m)
{
    if (m->header.type == DOC_COAP_RST)
        return ignore(l, DOC_REFUSED);
    if (m->header.code == DOC_COAP_EMPTY) {
        await_separate_response(c, l);
        return DOC_OK;
    }
    if (!has_token(l, &m->header))
        return ignore(l, DOC_REPLAYED);

    enum doc_status status = DOC_USES_EDHOC(c) ? doc_client_edhoc_read(c, l, m)
                                               : doc_exchange_read(&l->exchange, &l->attempt, m);
    if (status == DOC_UNPROTECTED && c->on_refusal) {
        status = cause_of(m);
        if (status == DOC_UNPROTECTED || !c->on_refusal(c->port.user, status))
            return ignore(l, status);
    }
    if (status == DOC_UNPROTECTED || status == DOC_FORGED || status == DOC_REPLAYED)
        return ignore(l, status);
    doc_lookup_advance(c, l, status);
    return DOC_OK;
}

/* We are no server, and an empty CON is a ping: both are rejected (section 4.2). */
static bool is_for_a_client(const struct doc_coap_header *header)
{
    if (header->code == DOC_COAP_EMPTY)
        return header->type == DOC_COAP_ACK || header->type == DOC_COAP_RST;
    return DOC_COAP_CLASS(header->code) != 0 && header->type != DOC_COAP_RST;
}

enum doc_status doc_client_receive(struct doc_client *client, uint64_t now_ms, uint8_t *datagram,
                                   size_t len)
{
    struct doc_client_state *c = doc_client_enter(client, now_ms);
    struct doc_coap_message m;
    enum doc_status status = doc_coap_parse(&m, datagram, len);

    if (status == DOC_INVALID)
        return DOC_MALFORMED;
    bool usable = status == DOC_OK && is_for_a_client(&m.header);
    struct doc_lookup_state *l = usable ? find_lookup(c, &m.header) : NULL;
    if (m.header.type == DOC_COAP_CON)
        answer_confirmable(c, m.header.id, l != NULL);
    if (!l)
        return usable ? DOC_REPLAYED : DOC_MALFORMED;
    return deliver(c, l, &m);
}
