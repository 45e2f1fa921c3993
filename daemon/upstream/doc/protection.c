#include "daemon/upstream/doc/protection.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/upstream/doc/doc.h"

/* One silence is more often a slow DNS or a bad link than a server that has forgotten us. */
enum { SILENCES_BEFORE_HANDSHAKE = 2 };

static void resume(void *user)
{
    struct doc_upstream *doc = user;

    scheduler_resume(channel_scheduler(doc->channel));
}

static bool draw_random(void *user, uint8_t *out, size_t len)
{
    (void)user;
    random_bytes(out, len);
    return true;
}

/* Forward secrecy needs old keys gone, also from a daemon that is idle. */
static void expire_contexts(void *user)
{
    struct protection *p = user;
    uint64_t next_ms = doc_initiator_expire(p->initiator, now_ms());

    if (next_ms != UINT64_MAX)
        timer_at(&p->expiry, next_ms);
}

static bool init_edhoc(struct protection *p, const struct edhoc_keys *keys)
{
    p->initiator = malloc(sizeof *p->initiator);
    if (!p->initiator)
        return false;
    *p->initiator = (struct doc_initiator){ .own = { &keys->items[0].credential, keys->secret },
                                            .responder = &keys->gateway.credential,
                                            .random = draw_random };
    return timer_init(&p->expiry, expire_contexts, p);
}

bool protection_init(struct doc_upstream *doc, const struct upstream_config *config)
{
    const struct security *security = &config->security;
    struct protection *p = &doc->protection;

    if (security->edhoc.count > 0) {
        p->name = "EDHOC";
        return init_edhoc(p, &security->edhoc);
    }
    if (security->group.count > 0) {
        p->name = "cacheable OSCORE";
        doc->endpoint.group = &security->group.items[0].group;
    } else if (security->oscore.count > 0) {
        const struct oscore_key *key = &security->oscore.items[0];

        p->name = "OSCORE";
        doc->endpoint.oscore = &key->context;
        p->sequence = sequence_new(&config->owner->resolver.state, key, resume, doc);
        return p->sequence != NULL;
    }
    return true;
}

void protection_fini(struct protection *p)
{
    sequence_free(p->sequence);
    timer_fini(&p->expiry);
    if (p->initiator)
        doc_crypto_wipe(p->initiator, sizeof *p->initiator);
    free(p->initiator);
}

enum doc_status protection_write(struct doc_upstream *doc, struct doc_exchange *x,
                                 const struct doc_coap_header *header, struct doc_writer *out,
                                 struct doc_attempt *attempt, struct error *why)
{
    const struct protection *p = &doc->protection;
    uint64_t sequence = 0;
    enum sequence_result next =
        p->sequence ? sequence_next(p->sequence, &sequence, why) : SEQUENCE_OK;

    if (next != SEQUENCE_OK)
        return next == SEQUENCE_WAIT ? DOC_AGAIN : DOC_STORAGE_FAILED;
    enum doc_status status =
        p->initiator
            ? doc_initiator_write(p->initiator, x, header, now_ms(), out, attempt)
            : doc_exchange_write(x, header, sequence, out->buf, out->cap, &out->len, attempt);

    if (status != DOC_OK)
        doc_explain(status, 0, why);
    return status;
}

static void note_ignored(struct doc_upstream *doc, enum doc_status status,
                         const struct doc_attempt *attempt, const struct doc_coap_message *response)
{
    const struct protection *p = &doc->protection;
    uint8_t code = response->header.code;
    bool is_key_error = status == DOC_UNPROTECTED &&
                        (code == DOC_COAP_UNAUTHORIZED || code == DOC_COAP_BAD_REQUEST);
    struct error why;

    /* docctl may have used this key, and moved the server's replay window past our numbers. */
    if (p->sequence && is_key_error && code == DOC_COAP_UNAUTHORIZED)
        sequence_catch_up(p->sequence);
    /* A handshake either mends this or tells more. */
    if (p->initiator && is_key_error && attempt->edhoc_message == 0)
        return;
    if (p->initiator && status == DOC_FORGED && attempt->edhoc_message == 1)
        doc_explain_message_2(p->initiator->result, &why);
    else if (status == DOC_UNPROTECTED && attempt->edhoc_message != 0)
        doc_explain_handshake_error(attempt->edhoc_message, response, &why);
    else if (doc->endpoint.group)
        doc_explain_for_group(status, response, &why);
    else
        doc_explain(status, code, &why);
    upstream_note_failure(&doc->upstream,
                          doc_is_network_refused(response) ? FAILURE_NOT_ALLOWED
                                                           : FAILURE_KEY_REFUSED,
                          "%s", why.text);
}

static bool has_new_inner_echo(const struct doc_endpoint *now, const struct doc_endpoint *before)
{
    return now->echo_len > 0 && !now->echo_is_outer &&
           (before->echo_is_outer || before->echo_len != now->echo_len ||
            memcmp(before->echo, now->echo, now->echo_len) != 0);
}

enum doc_status protection_read(struct doc_upstream *doc, struct doc_exchange *x,
                                const struct doc_attempt *attempt,
                                const struct doc_coap_message *response)
{
    struct protection *p = &doc->protection;
    const struct doc_endpoint before = *x->endpoint;
    enum doc_status status = p->initiator
                                 ? doc_initiator_read(p->initiator, x, attempt, response, now_ms())
                                 : doc_exchange_read(x, attempt, response);

    if (p->sequence && has_new_inner_echo(x->endpoint, &before))
        sequence_take_lead(p->sequence);
    if (status == DOC_UNPROTECTED || status == DOC_FORGED)
        note_ignored(doc, status, attempt, response);
    else
        p->silences = 0;
    if (p->initiator && p->initiator->has_new_context) {
        doc->upstream.traffic.handshakes++;
        expire_contexts(p);
        scheduler_resend(channel_scheduler(doc->channel));
    }
    return status;
}

void protection_leave(struct doc_upstream *doc, const struct doc_exchange *x)
{
    if (doc->protection.initiator && doc_initiator_leave(doc->protection.initiator, x))
        scheduler_resume(channel_scheduler(doc->channel));
}

/* Some servers are silent about what they take for a replay, or have no key for. */
void protection_on_silence(struct protection *p)
{
    if (p->sequence)
        sequence_catch_up(p->sequence);
    if (p->initiator && ++p->silences >= SILENCES_BEFORE_HANDSHAKE)
        doc_initiator_prompt(p->initiator);
}
