#include "daemon/gateway/handshake.h"

#include <string.h>

#include "daemon/gateway/access.h"
#include "daemon/gateway/refusal.h"
#include "src/edhoc/transport.h"

/* IDs are random, so that one from before a restart seldom names a session. A clash adds a byte. */
enum { ID_MIN_LEN = 2, LOAD_PERIOD_MS = 1000 };

/* Who message_3 says it is from. */
struct claim {
    const struct edhoc_keys *keys;
    const struct edhoc_key *key; /* NULL if we have none */
    bool is_made;                /* message_3 could be decrypted, so it is the initiator's own */
    char kid[2 * DOC_CREDENTIAL_KID_MAX + 1];
};

static struct doc_response edhoc_response(uint8_t code, const uint8_t *message, size_t len)
{
    return (struct doc_response){ .code = code,
                                  .has_format = true,
                                  .format = DOC_FORMAT_EDHOC,
                                  .has_max_age = code != DOC_COAP_CHANGED,
                                  .payload = message,
                                  .payload_len = len };
}

static void send_reply(struct gateway *gateway, const struct inbound *in,
                       const struct edhoc_session *session)
{
    respond_statelessly(gateway, in,
                        edhoc_response(DOC_COAP_CHANGED, session->reply, session->reply_len));
}

static void send_error(struct gateway *gateway, const struct inbound *in,
                       enum doc_edhoc_result result)
{
    uint8_t code = result == DOC_EDHOC_FAILED ? DOC_COAP_INTERNAL_ERROR : DOC_COAP_BAD_REQUEST;
    uint8_t message[DOC_EDHOC_MESSAGE_MAX];
    struct doc_writer w = { .buf = message, .cap = sizeof message };

    doc_edhoc_put_error(&w, result);
    gateway->listener.refused++;
    respond_statelessly(gateway, in, edhoc_response(code, message, w.len));
}

static void refuse(struct gateway *gateway, const struct inbound *in, const char *what,
                   enum doc_edhoc_result result)
{
    note_refusal(gateway, in, "EDHOC: refused %s (%s)", what, doc_edhoc_result_text(result));
    send_error(gateway, in, result);
}

static bool is_busy(struct gateway *gateway)
{
    if (now_ms() - gateway->load.since_ms >= LOAD_PERIOD_MS) {
        gateway->load.since_ms = now_ms();
        gateway->load.handshakes = 0;
    }
    return gateway->load.handshakes >= HANDSHAKES_BUSY ||
           gateway->sessions.unfinished.count >= HANDSHAKES_BUSY;
}

/* RFC 9528 section 9.7: under load, no curve arithmetic for an address that may be made up. */
static bool check_load(struct gateway *gateway, const struct inbound *in)
{
    struct doc_arrival arrival = access_arrival_of(in->peer);

    if (is_busy(gateway) && !doc_guard_has_echo(&gateway->load.guard, &arrival, &in->message)) {
        respond_statelessly(gateway, in, doc_guard_challenge(&gateway->load.guard, &arrival));
        return false;
    }
    /* Until then the address is only a claim, which must not use up its owner's allowance. */
    if (is_busy(gateway) && !sessions_admit(&gateway->sessions, &in->peer->udp.remote)) {
        note_refusal(gateway, in, "EDHOC: ignored message_1: too many handshakes are unfinished");
        return false;
    }
    gateway->load.handshakes++;
    return true;
}

static struct doc_oscore_field choose_id(const struct gateway *gateway,
                                         const struct doc_oscore_field *peer_id)
{
    struct doc_oscore_option option = { .has_kid = true, .kid.len = ID_MIN_LEN };

    for (;;) {
        random_bytes(option.kid.bytes, option.kid.len);
        if (!doc_oscore_field_equal(&option.kid, peer_id) &&
            !keyring_find(gateway->keyring, &option) &&
            !sessions_find(&gateway->sessions, &option.kid))
            return option.kid;
        if (option.kid.len < DOC_OSCORE_ID_MAX)
            option.kid.len++;
    }
}

static enum doc_edhoc_result write_message_2(struct edhoc_session *session,
                                             const struct doc_edhoc_identity *own)
{
    struct doc_writer w = { .buf = session->reply, .cap = sizeof session->reply };
    uint8_t random[DOC_CURVE_LEN];

    random_bytes(random, sizeof random);
    enum doc_edhoc_result result =
        doc_edhoc_write_2(&session->handshake, random, &session->id, own, &w);

    explicit_bzero(random, sizeof random);
    session->reply_len = (uint8_t)w.len;
    return result;
}

static void begin(struct gateway *gateway, const struct inbound *in,
                  const struct doc_edhoc *handshake, struct doc_span message_1)
{
    struct doc_oscore_field id = choose_id(gateway, &handshake->peer_id);
    const struct doc_edhoc_identity own =
        edhoc_keys_own(&gateway->listener.config->security.edhoc, &handshake->peer_id);
    struct edhoc_session *session =
        sessions_begin(&gateway->sessions, &in->peer->udp.remote, &id, message_1, own.credential);

    if (!session) {
        turn_away(gateway, in, DOC_COAP_UNAVAILABLE, "Out of memory");
        return;
    }
    session->handshake = *handshake;
    enum doc_edhoc_result result = write_message_2(session, &own);

    if (result == DOC_EDHOC_OK) {
        send_reply(gateway, in, session);
    } else {
        sessions_drop(&gateway->sessions, session);
        refuse(gateway, in, "message_1", result);
    }
}

static void serve_message_1(struct gateway *gateway, const struct inbound *in,
                            struct doc_span message_1)
{
    const struct edhoc_session *known = sessions_find_handshake(&gateway->sessions, message_1);
    struct doc_edhoc handshake;
    enum doc_edhoc_result result = doc_edhoc_read_1(&handshake, message_1);

    if (result != DOC_EDHOC_OK)
        refuse(gateway, in, "message_1", result);
    else if (known)
        send_reply(gateway, in, known);
    else if (check_load(gateway, in))
        begin(gateway, in, &handshake, message_1);
}

static const struct doc_credential *find_device(void *user, struct doc_span kid)
{
    struct claim *claim = user;

    for (size_t i = 0; i < kid.len && i < DOC_CREDENTIAL_KID_MAX; i++)
        text_format(claim->kid + 2 * i, 3, "%02x", kid.bytes[i]);
    claim->is_made = true;
    claim->key = edhoc_keys_find(claim->keys, kid);
    return claim->key ? &claim->key->credential : NULL;
}

/* So that the operator can tell when an old key may be retired. */
static void note_gateway_key(const struct claim *claim, const struct doc_edhoc *handshake)
{
    struct doc_span id = edhoc_keys_own(claim->keys, &handshake->peer_id).credential->kid;
    struct account *account = account_of_key(claim->key->path);

    if (account)
        account->gateway_key = id.len == 1 ? id.bytes[0] : 0;
}

/*
 * A session that its initiator has failed stays, without its secrets, to give a retry the same
 * error. Anyone can send a message_3 that does not decrypt, so that changes nothing (RFC 9528
 * section 9.7), and it costs no curve arithmetic.
 */
static enum doc_edhoc_result finish(struct gateway *gateway, const struct inbound *in,
                                    struct edhoc_session *session, struct doc_span message_3)
{
    struct claim claim = { .keys = &gateway->listener.config->security.edhoc };
    struct doc_writer w = { .buf = session->reply, .cap = sizeof session->reply };
    struct doc_edhoc trial = session->handshake;
    enum doc_edhoc_result result = doc_edhoc_read_3(&trial, find_device, &claim, message_3);

    if (claim.is_made)
        session->handshake = trial;
    explicit_bzero(&trial, sizeof trial);
    if (result == DOC_EDHOC_OK) {
        note_gateway_key(&claim, &session->handshake);
        result = doc_edhoc_write_4(&session->handshake, &w);
    }
    if (result == DOC_EDHOC_OK && !sessions_establish(&gateway->sessions, session, claim.key))
        result = DOC_EDHOC_FAILED;
    if (claim.is_made)
        session->failure = result;
    if (result == DOC_EDHOC_OK) {
        session->reply_len = (uint8_t)w.len;
        gateway->listener.traffic.handshakes++;
    } else if (result == DOC_EDHOC_UNKNOWN_KEY) {
        note_refusal(gateway, in, "EDHOC: refused an unknown device, with key ID %s", claim.kid);
    } else {
        note_refusal(gateway, in, "EDHOC: refused message_3 (%s)%s%s",
                     doc_edhoc_result_text(result), claim.key ? " for " : "",
                     claim.key ? claim.key->path : "");
    }
    return result;
}

/* The established session, or NULL after an error response. A repeat changes nothing. */
static const struct edhoc_session *take_message_3(struct gateway *gateway, const struct inbound *in,
                                                  const struct doc_oscore_field *id,
                                                  struct doc_span message_3)
{
    struct edhoc_session *session = sessions_find(&gateway->sessions, id);

    if (!session) {
        refuse(gateway, in, "message_3", DOC_EDHOC_OUT_OF_TURN);
        return NULL;
    }

    enum doc_edhoc_result result = session->failure;

    if (!session->device && result == DOC_EDHOC_OK)
        result = finish(gateway, in, session, message_3);
    if (session->device)
        return session;
    send_error(gateway, in, result);
    return NULL;
}

static void serve_message_3(struct gateway *gateway, const struct inbound *in,
                            const struct doc_edhoc_request *request)
{
    const struct edhoc_session *session =
        take_message_3(gateway, in, &request->own_id, request->message);

    if (session)
        send_reply(gateway, in, session);
}

void handshake_serve(struct gateway *gateway, const struct inbound *in,
                     const struct doc_request *request)
{
    struct doc_edhoc_request edhoc;

    if (gateway->listener.config->security.edhoc.count == 0)
        turn_away(gateway, in, DOC_COAP_NOT_FOUND, "No EDHOC keys");
    else if (in->message.header.code != DOC_COAP_POST)
        turn_away(gateway, in, DOC_COAP_METHOD_NOT_ALLOWED, "EDHOC needs POST");
    else if (doc_request_check_options(request) || request->block1.more || request->block1.number)
        turn_away(gateway, in, DOC_COAP_BAD_OPTION, "Option not supported");
    else if (doc_edhoc_read_request(&in->message, &edhoc) != DOC_OK)
        refuse(gateway, in, "a request", DOC_EDHOC_MALFORMED);
    else if (edhoc.is_first)
        serve_message_1(gateway, in, edhoc.message);
    else
        serve_message_3(gateway, in, &edhoc);
}

bool handshake_take_message_3(struct gateway *gateway, struct inbound *in,
                              const struct doc_oscore_field *kid)
{
    struct doc_span message_3;
    enum doc_status status = doc_edhoc_split(&in->message, &message_3);

    if (status == DOC_OK)
        return take_message_3(gateway, in, kid, message_3) != NULL;
    if (status != DOC_AGAIN)
        refuse(gateway, in, "message_3", DOC_EDHOC_MALFORMED);
    return status == DOC_AGAIN;
}

struct edhoc_session *handshake_find_context(const struct gateway *gateway,
                                             const struct doc_oscore_option *option)
{
    struct edhoc_session *session = sessions_find(&gateway->sessions, &option->kid);

    if (!session || !session->device || option->kid_context ||
        doc_oscore_piv_to_sequence(&option->piv) >= CONTEXT_USES_MAX)
        return NULL;
    return session;
}
