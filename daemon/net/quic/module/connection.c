/* A connection's life: setting it up, its handshake, and when it reads and writes. */
#include "daemon/net/quic/module/connection.h"

#include <stdlib.h>

#include "src/dns/message.h"

enum {
    IDLE_TIMEOUT_S = 30 * 60,
    /* An acknowledgement waits for a message to ride on, within the 25 ms that we announce. */
    ACK_HOLD_MS = 20,
    ACK_HOLD_PACKETS = 2,
    STALLED_PTOS = 16,
    DATAGRAM_FRAME_HEADER_LEN = 3,
};

static void give_random(uint8_t *out, size_t len, const ngtcp2_rand_ctx *context)
{
    (void)context;
    random_bytes(out, len);
}

/* ngtcp2 drops what it cannot decrypt without a word, and gives this callback no connection. */
static unsigned packets_decrypted;

static int decrypt(uint8_t *out, const ngtcp2_crypto_aead *aead, const ngtcp2_crypto_aead_ctx *key,
                   const uint8_t *text, size_t len, const uint8_t *nonce, size_t nonce_len,
                   const uint8_t *aad, size_t aad_len)
{
    int result =
        ngtcp2_crypto_decrypt_cb(out, aead, key, text, len, nonce, nonce_len, aad, aad_len);

    packets_decrypted += result == 0;
    return result;
}

static int on_handshake_completed(ngtcp2_conn *conn, void *user)
{
    struct quic_connection *c = user;

    if (!tls_session_speaks_doq(c->tls)) {
        fail(&c->why, "the other end does not speak DNS over QUIC");
        ngtcp2_conn_set_tls_alert(conn, GNUTLS_A_NO_APPLICATION_PROTOCOL);
        return NGTCP2_ERR_CALLBACK_FAILURE;
    }
    c->is_established = true;
    c->settings->traffic->handshakes++;
    if (c->sent_early && !(gnutls_session_get_flags(c->tls) & GNUTLS_SFLAGS_EARLY_DATA)) {
        if (ngtcp2_conn_tls_early_data_rejected(conn) != 0 ||
            messages_announce(c, QUIC_EARLY_DATA_REFUSED, 0, 0) != 0)
            return NGTCP2_ERR_CALLBACK_FAILURE;
        messages_forget(c);
    }
    return messages_announce(c, QUIC_ESTABLISHED, 0, 0);
}

void connection_parameters_init(struct connection_parameters *plan, bool datagrams)
{
    plan->callbacks = (ngtcp2_callbacks){
        .recv_crypto_data = ngtcp2_crypto_recv_crypto_data_cb,
        .encrypt = ngtcp2_crypto_encrypt_cb,
        .decrypt = decrypt,
        .hp_mask = ngtcp2_crypto_hp_mask_cb,
        .update_key = ngtcp2_crypto_update_key_cb,
        .delete_crypto_aead_ctx = ngtcp2_crypto_delete_crypto_aead_ctx_cb,
        .delete_crypto_cipher_ctx = ngtcp2_crypto_delete_crypto_cipher_ctx_cb,
        .get_path_challenge_data = ngtcp2_crypto_get_path_challenge_data_cb,
        .version_negotiation = ngtcp2_crypto_version_negotiation_cb,
        .rand = give_random,
        .handshake_completed = on_handshake_completed,
    };
    messages_set_callbacks(&plan->callbacks);
    datagrams_set_callbacks(&plan->callbacks);

    ngtcp2_settings_default(&plan->settings);
    plan->settings.initial_ts = now_ns();
    /*
     * This leaves no larger size to probe for. With no_pmtud, ngtcp2 1.11 aborts when a client
     * returns to its old address before the new one is validated.
     */
    plan->settings.max_tx_udp_payload_size = PACKET_MAX;
    /* Every packet that we write then acknowledges; ACK_HOLD_MS decides when one is written. */
    plan->settings.ack_thresh = 1;

    ngtcp2_transport_params_default(&plan->params);
    plan->params.max_idle_timeout = IDLE_TIMEOUT_S * NGTCP2_SECONDS;
    plan->params.max_udp_payload_size = UDP_DATAGRAM_MAX;
    plan->params.max_datagram_frame_size = datagrams ? UINT16_MAX : 0;
}

ngtcp2_path path_of(const struct udp_peer *peer)
{
    return (ngtcp2_path){
        .local = { (struct sockaddr *)&peer->local.sa, address_len(&peer->local) },
        .remote = { (struct sockaddr *)&peer->remote.sa, address_len(&peer->remote) },
    };
}

static ngtcp2_conn *get_conn(ngtcp2_crypto_conn_ref *ref)
{
    return CONTAINER_OF(ref, struct quic_connection, ref)->conn;
}

struct quic_connection *connection_of(gnutls_session_t session)
{
    return CONTAINER_OF(gnutls_session_get_ptr(session), struct quic_connection, ref);
}

static int verify_peer(gnutls_session_t session)
{
    struct quic_connection *c = connection_of(session);

    if (tls_context_trusts(c->context, session, &c->why)) {
        tls_session_peer_name(session, c->peer_name, sizeof c->peer_name);
        return 0;
    }
    c->ending = QUIC_UNTRUSTED;
    return GNUTLS_E_CERTIFICATE_ERROR;
}

static void set_timer(struct quic_connection *c)
{
    ngtcp2_tstamp expiry = ngtcp2_conn_get_expiry(c->conn);

    timer_at(&c->timer, c->held_packets ? c->hold_until_ms : expiry / NGTCP2_MILLISECONDS + 1);
}

/*
 * Padded packets, as in a path's validation, count against the congestion window, but ngtcp2 sets
 * no timer for them. If they fill it and are lost, only acknowledgements are ever sent again.
 */
static bool is_stalled(const struct quic_connection *c)
{
    return c->is_established && c->has_output && ngtcp2_conn_get_cwnd_left(c->conn) == 0 &&
           ngtcp2_conn_get_expiry(c->conn) > now_ns() + STALLED_PTOS * ngtcp2_conn_get_pto(c->conn);
}

void connection_flush(struct quic_connection *c, bool ping)
{
    if (c->is_closed || c->busy || !(c->has_output || ping))
        return;
    if (ping)
        ngtcp2_conn_set_keep_alive_timeout(c->conn, 1);
    int result = output_send(c);

    ngtcp2_conn_set_keep_alive_timeout(c->conn, UINT64_MAX);
    c->held_packets = 0;
    if (result != 0)
        connection_abort(c, result);
    else if (is_stalled(c))
        connection_close(c, DOQ_NO_ERROR, "the connection has stalled");
    else
        set_timer(c);
}

void connection_wake(struct quic_connection *c)
{
    c->has_output = true;
    if (!c->busy)
        timer_after(&c->timer, 0);
}

/* The owner hears of events only once ngtcp2 has returned, so it may call anything. */
static void settle(struct quic_connection *c, int result)
{
    if (result != 0)
        connection_abort(c, result);
    c->busy = true;
    messages_deliver(c);
    c->busy = false;
    if (c->has_output)
        connection_flush(c, false);
    else if (!c->is_closed)
        set_timer(c);
}

static void on_timer(void *user)
{
    struct quic_connection *c = user;

    if (c->is_closed) {
        c->ended(c);
        return;
    }
    c->has_output = true;
    settle(c, ngtcp2_conn_handle_expiry(c->conn, now_ns()));
}

static void hold_acknowledgement(struct quic_connection *c, bool is_handshake)
{
    if (c->held_packets++ == 0)
        c->hold_until_ms = now_ms() + ACK_HOLD_MS;
    if (is_handshake || c->held_packets > ACK_HOLD_PACKETS)
        c->has_output = true;
}

bool connection_receive(struct quic_connection *c, const struct udp_peer *from,
                        const uint8_t *datagram, size_t len)
{
    ngtcp2_path path = path_of(from);
    bool is_handshake = !c->is_established;
    unsigned decrypted_before = packets_decrypted;

    if (c->is_closed || len == 0)
        return false;
    c->interface = from->interface;
    int result = ngtcp2_conn_read_pkt(c->conn, &path, NULL, datagram, len, now_ns());
    bool is_authentic = packets_decrypted != decrypted_before;

    if (is_authentic)
        c->heard_ms = now_ms();
    output_trace(c, false, datagram, len);
    hold_acknowledgement(c, is_handshake);
    settle(c, result);
    return is_authentic;
}

bool connection_init(struct quic_connection *c, struct tls_context *context)
{
    STAILQ_INIT(&c->events);
    STAILQ_INIT(&c->datagrams);
    STAILQ_INIT(&c->kept_replies);
    TAILQ_INIT(&c->streams);
    c->ref.get_conn = get_conn;
    c->ending = QUIC_CLOSED;
    c->heard_ms = now_ms();
    c->context = tls_context_ref(context);
    c->tls = tls_session_new(context);
    if (!c->tls)
        return false;
    gnutls_session_set_ptr(c->tls, &c->ref);
    if (tls_context_authenticates(context))
        gnutls_session_set_verify_function(c->tls, verify_peer);
    ngtcp2_conn_set_tls_native_handle(c->conn, c->tls);
    return timer_init(&c->timer, on_timer, c);
}

void connection_fini(struct quic_connection *c)
{
    ngtcp2_conn_del(c->conn);
    if (c->tls)
        gnutls_deinit(c->tls);
    tls_context_unref(c->context);
    timer_fini(&c->timer);
    messages_forget(c);
    for (struct queued_message *queued = STAILQ_FIRST(&c->events), *next; queued; queued = next) {
        next = STAILQ_NEXT(queued, link);
        free(queued);
    }
}

static size_t datagram_room(const ngtcp2_transport_params *own, const ngtcp2_transport_params *peer)
{
    if (!own->max_datagram_frame_size ||
        peer->max_datagram_frame_size < DATAGRAM_FRAME_HEADER_LEN + DOC_DNS_HEADER_LEN)
        return 0;
    uint64_t room = peer->max_datagram_frame_size - DATAGRAM_FRAME_HEADER_LEN;

    return room < QUIC_DATAGRAM_MAX ? (size_t)room : QUIC_DATAGRAM_MAX;
}

/* RFC 9250 section 4.4. */
static bool is_nearly_idle(const struct quic_connection *c, const ngtcp2_transport_params *peer)
{
    ngtcp2_duration timeout = IDLE_TIMEOUT_S * NGTCP2_SECONDS;
    ngtcp2_duration margin = 3 * ngtcp2_conn_get_pto(c->conn);

    if (peer->max_idle_timeout && peer->max_idle_timeout < timeout)
        timeout = peer->max_idle_timeout;
    if (margin > timeout / 2)
        margin = timeout / 2;
    return now_ms() - c->heard_ms > (timeout - margin) / NGTCP2_MILLISECONDS;
}

struct quic_status connection_status(const struct quic_connection *c)
{
    const ngtcp2_transport_params *own = ngtcp2_conn_get_local_transport_params(c->conn);
    const ngtcp2_transport_params *peer = ngtcp2_conn_get_remote_transport_params(c->conn);
    ngtcp2_conn_info info;

    ngtcp2_conn_get_conn_info(c->conn, &info);
    return (struct quic_status){
        .peer = (const struct address *)(void *)ngtcp2_conn_get_path(c->conn)->remote.addr,
        .authenticated = c->is_established && tls_context_authenticates(c->context),
        .peer_name = c->is_established ? c->peer_name : "",
        .can_send = !c->is_closed && (c->is_established || c->sent_early),
        .nearly_idle = c->is_established && peer && is_nearly_idle(c, peer),
        .datagram_room = peer ? datagram_room(own, peer) : 0,
        .round_trip_us = info.smoothed_rtt / NGTCP2_MICROSECONDS,
        .probe_timeout_ms = (uint32_t)(ngtcp2_conn_get_pto(c->conn) / NGTCP2_MILLISECONDS),
    };
}
