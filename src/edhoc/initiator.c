#include "src/edhoc/initiator.h"

#include "src/coap/uri.h"

enum { ECHOES_MAX = 2, EDHOC_OPTION_MAX = 2 };

static uint64_t expire(struct doc_initiator_context *c, uint64_t now_ms)
{
    if (now_ms - c->born_ms >= DOC_INITIATOR_AGE_MAX_MS)
        doc_crypto_wipe(c, sizeof *c);
    return c->serial != 0 ? c->born_ms + DOC_INITIATOR_AGE_MAX_MS : UINT64_MAX;
}

uint64_t doc_initiator_expire(struct doc_initiator *i, uint64_t now_ms)
{
    uint64_t older_ms = expire(&i->older, now_ms);
    uint64_t newest_ms = expire(&i->newest, now_ms);

    return older_ms < newest_ms ? older_ms : newest_ms;
}

static bool is_usable(const struct doc_initiator_context *c)
{
    return c->serial != 0 && c->sequence < DOC_INITIATOR_USES_MAX;
}

/* The context for the next request, or NULL. */
static struct doc_initiator_context *choose(struct doc_initiator *i)
{
    if (i->newest.refused && is_usable(&i->older))
        return &i->older;
    return is_usable(&i->newest) ? &i->newest : NULL;
}

/*
 * A gateway with an old and a new key must choose before it knows us, so the connection ID, which
 * is ours to pick (RFC 9528 section 3.3), names the one that we expect. Its first needs no naming.
 */
static uint8_t choose_own_id(struct doc_span kid)
{
    return kid.len == 1 && kid.bytes[0] > 1 ? kid.bytes[0] : 0;
}

static enum doc_status begin_handshake(struct doc_initiator *i)
{
    const struct doc_oscore_field own_id = { 1, { choose_own_id(i->responder->kid) } };
    struct doc_writer w = { i->message_1, sizeof i->message_1, 0, false };
    uint8_t random[DOC_CURVE_LEN];

    if (!i->random(i->user, random, sizeof random))
        return DOC_RANDOM_FAILED;
    doc_edhoc_put_prefix(&w, NULL);
    enum doc_edhoc_result result =
        doc_edhoc_write_1(&i->session, random, &own_id, (struct doc_span){ NULL, 0 }, &w);

    doc_crypto_wipe(random, sizeof random);
    if (result != DOC_EDHOC_OK)
        return DOC_CRYPTO_FAILED;
    i->message_1_len = (uint8_t)w.len;
    i->echo_len = i->echoes = 0;
    i->serial = (uint16_t)(i->serial % UINT16_MAX + 1);
    return DOC_OK;
}

static enum doc_status write_message_1(struct doc_initiator *i, const struct doc_endpoint *e,
                                       struct doc_coap_header header, struct doc_writer *out,
                                       struct doc_attempt *attempt)
{
    enum doc_status status = i->message_1_len > 0 ? DOC_OK : begin_handshake(i);
    struct doc_coap_writer w;

    if (status != DOC_OK)
        return status;
    *attempt = (struct doc_attempt){ .handshake = i->serial, .edhoc_message = 1 };
    header.code = DOC_COAP_POST;
    doc_coap_begin(&w, out->buf, out->cap, &header);
    doc_exchange_put_text(&w, DOC_COAP_URI_HOST, e->host);
    if (e->port != 0)
        doc_coap_put_uint(&w, DOC_COAP_URI_PORT, e->port);
    doc_coap_put_path(&w, DOC_EDHOC_PATH);
    doc_exchange_put_text(&w, DOC_COAP_PROXY_SCHEME, e->proxy_scheme);
    if (i->echo_len > 0)
        doc_coap_put_option(&w, DOC_COAP_ECHO, i->echo, i->echo_len);
    doc_coap_put_payload(&w, i->message_1, i->message_1_len);
    out->len = w.out.len;
    return w.out.failed ? DOC_NO_SPACE : DOC_OK;
}

/* The first request has it, and every other retry of any lookup; transport.h says why. */
static bool takes_message_3(const struct doc_initiator_context *c, struct doc_exchange *x)
{
    if (c->confirmed)
        return false;
    if (c->sequence == 0)
        x->unconfirmed_tries = 0;
    return x->unconfirmed_tries++ % 2 == 1 || c->sequence == 0;
}

static enum doc_status write_request(struct doc_initiator *i, struct doc_initiator_context *c,
                                     struct doc_exchange *x, const struct doc_coap_header *header,
                                     struct doc_writer *out, struct doc_attempt *attempt)
{
    bool combined = takes_message_3(c, x);
    /* Written this far ahead, the request can be combined in place without being overtaken. */
    size_t lead = combined ? EDHOC_OPTION_MAX + (size_t)i->message_3_len : 0;
    struct doc_coap_message request;

    if (out->cap < lead)
        return DOC_NO_SPACE;
    x->endpoint->oscore = &c->oscore;
    enum doc_status status = doc_exchange_write(x, header, c->sequence++, out->buf + lead,
                                                out->cap - lead, &out->len, attempt);

    attempt->handshake = c->serial;
    attempt->edhoc_message = combined ? 3 : 0;
    if (status != DOC_OK || !combined)
        return status;
    doc_coap_parse(&request, out->buf + lead, out->len);
    return doc_edhoc_combine(&request, (struct doc_span){ i->message_3, i->message_3_len },
                             out->buf, out->cap, &out->len);
}

static bool is_handshake_due(const struct doc_initiator *i, uint64_t now_ms)
{
    return i->is_prompted && now_ms >= i->paused_until_ms;
}

/* One prompt buys one message_1. The try after it goes under the context again. */
static void spend_prompt(struct doc_initiator *i, uint64_t now_ms)
{
    i->is_prompted = false;
    if (i->pause_ms < DOC_INITIATOR_LAST_PAUSE_MS)
        i->pause_ms = i->pause_ms > 0 ? (uint16_t)(2 * i->pause_ms) : DOC_INITIATOR_FIRST_PAUSE_MS;
    i->paused_until_ms = now_ms + i->pause_ms;
}

enum doc_status doc_initiator_write(struct doc_initiator *i, struct doc_exchange *x,
                                    const struct doc_coap_header *header, uint64_t now_ms,
                                    struct doc_writer *out, struct doc_attempt *attempt)
{
    doc_initiator_expire(i, now_ms);
    struct doc_initiator_context *c = choose(i);

    if (c && !is_handshake_due(i, now_ms))
        return write_request(i, c, x, header, out, attempt);
    if (c)
        spend_prompt(i, now_ms);
    else if (i->carrier && i->carrier != x)
        return DOC_AGAIN;
    else
        i->carrier = x;
    return write_message_1(i, x->endpoint, *header, out, attempt);
}

static enum doc_edhoc_result finish_handshake(struct doc_initiator *i, struct doc_span message_2,
                                              struct doc_oscore_context *context)
{
    struct doc_writer w = { i->message_3, sizeof i->message_3, 0, false };
    enum doc_edhoc_result result = doc_edhoc_read_2(&i->session, i->responder, message_2);

    if (result != DOC_EDHOC_OK)
        return result;
    result = doc_edhoc_write_3(&i->session, &i->own, &w);
    i->message_3_len = (uint8_t)w.len;
    return result == DOC_EDHOC_OK ? doc_edhoc_export(&i->session, context) : result;
}

/* Good or bad, it ends the session: only one may be processed (RFC 9528 section 7). */
static enum doc_status read_message_2(struct doc_initiator *i, const struct doc_coap_message *m,
                                      uint64_t now_ms)
{
    struct doc_initiator_context made = { .born_ms = now_ms, .serial = i->serial };

    i->message_1_len = 0;
    i->result = finish_handshake(i, (struct doc_span){ m->payload, m->payload_len }, &made.oscore);
    if (i->result != DOC_EDHOC_OK)
        return DOC_FORGED;
    if (i->newest.confirmed)
        i->older = i->newest;
    i->newest = made;
    doc_crypto_wipe(&made, sizeof made);
    i->carrier = NULL;
    i->is_prompted = false;
    i->has_new_context = true;
    return DOC_AGAIN;
}

/* A busy responder wants proof of our address first (RFC 9528 section 9.7). */
static enum doc_status read_refusal(struct doc_initiator *i, const struct doc_coap_message *m)
{
    struct doc_coap_option echo;

    if (m->header.code != DOC_COAP_UNAUTHORIZED || !doc_coap_find(m, DOC_COAP_ECHO, &echo) ||
        echo.len == 0 || echo.len > sizeof i->echo)
        return DOC_UNPROTECTED;
    doc_copy(i->echo, echo.value, echo.len);
    i->echo_len = (uint8_t)echo.len;
    if (i->echoes == ECHOES_MAX)
        return DOC_UNPROTECTED;
    i->echoes++;
    i->is_prompted = true;
    i->paused_until_ms = 0;
    return DOC_AGAIN;
}

static void note_success(struct doc_initiator *i, struct doc_initiator_context *c)
{
    if (!c->confirmed) {
        i->paused_until_ms = c->born_ms + DOC_INITIATOR_FIRST_PAUSE_MS;
        i->pause_ms = 0;
    }
    c->confirmed = true;
    c->refused = false;
    if (c == choose(i))
        i->is_prompted = false;
}

/* Whether the error would mean, if it were the server's, that it does not have the context. */
static bool disowns(const struct doc_initiator_context *c, const struct doc_attempt *attempt,
                    uint8_t code)
{
    bool should_have_sufficed = c->confirmed != (attempt->edhoc_message == 3);

    return should_have_sufficed && (code == DOC_COAP_BAD_REQUEST || code == DOC_COAP_UNAUTHORIZED);
}

static enum doc_status read_response(struct doc_initiator *i, struct doc_initiator_context *c,
                                     struct doc_exchange *x, const struct doc_attempt *attempt,
                                     const struct doc_coap_message *m, uint64_t now_ms)
{
    struct doc_coap_option option;

    x->endpoint->oscore = &c->oscore;
    enum doc_status status = doc_exchange_read(x, attempt, m);

    if (status != DOC_FORGED && doc_coap_find(m, DOC_COAP_OSCORE, &option))
        note_success(i, c);
    if (status != DOC_UNPROTECTED || c != choose(i) || !disowns(c, attempt, m->header.code))
        return status;
    c->refused = !c->confirmed;
    i->is_prompted = true;
    return c->confirmed && is_handshake_due(i, now_ms) ? DOC_AGAIN : status;
}

enum doc_status doc_initiator_read(struct doc_initiator *i, struct doc_exchange *x,
                                   const struct doc_attempt *attempt,
                                   const struct doc_coap_message *response, uint64_t now_ms)
{
    i->has_new_context = false;
    x->payload_len = 0;
    if (attempt->edhoc_message != 1) {
        struct doc_initiator_context *c =
            attempt->handshake == i->newest.serial ? &i->newest : &i->older;

        return c->serial == attempt->handshake ? read_response(i, c, x, attempt, response, now_ms)
                                               : DOC_REPLAYED;
    }
    if (attempt->handshake != i->serial || i->message_1_len == 0)
        return DOC_REPLAYED;
    return DOC_COAP_CLASS(response->header.code) == 2 ? read_message_2(i, response, now_ms)
                                                      : read_refusal(i, response);
}

bool doc_initiator_leave(struct doc_initiator *i, const struct doc_exchange *x)
{
    if (i->carrier != x)
        return false;
    i->carrier = NULL;
    return true;
}

void doc_initiator_prompt(struct doc_initiator *i)
{
    i->is_prompted = true;
}
