/* The ways in which a connection ends, and the words for them. */
#include "daemon/net/quic/module/connection.h"

const char *doq_error_text(uint64_t code)
{
    static const char *const texts[] = {
        [DOQ_NO_ERROR] = "no error",
        [DOQ_INTERNAL_ERROR] = "internal error",
        [DOQ_PROTOCOL_ERROR] = "protocol error",
        [DOQ_REQUEST_CANCELLED] = "request cancelled",
        [DOQ_EXCESSIVE_LOAD] = "excessive load",
        [DOQ_UNSPECIFIED_ERROR] = "unspecified error",
    };

    /* RFC 9250 section 4.3.4. */
    return texts[code < COUNT_OF(texts) ? code : DOQ_UNSPECIFIED_ERROR];
}

static const char *alert_text(uint64_t code)
{
    const char *name = gnutls_alert_get_name((gnutls_alert_description_t)(code & 0xff));

    return name ? name : "unknown alert";
}

static void end(struct quic_connection *c)
{
    c->is_closed = true;
    if (c->timer.fire)
        timer_after(&c->timer, 0);
}

void connection_close(struct quic_connection *c, enum doq_error code, const char *why)
{
    ngtcp2_ccerr error;

    if (c->is_closed)
        return;
    fail(&c->why, "%s", why);
    ngtcp2_ccerr_set_application_error(&error, code, NULL, 0);
    output_close(c, &error);
    end(c);
}

static void explain_peers_close(struct quic_connection *c)
{
    const ngtcp2_ccerr *error = ngtcp2_conn_get_ccerr(c->conn);
    const char *peer = ngtcp2_conn_is_server(c->conn) ? "the client" : "the server";
    uint64_t code = error->error_code;

    if (code != 0)
        c->ending = QUIC_CLOSED_WITH_ERROR;
    if (code == 0)
        fail(&c->why, "%s closed the connection", peer);
    else if (error->type == NGTCP2_CCERR_TYPE_APPLICATION)
        fail(&c->why, "%s closed the connection: %s", peer, doq_error_text(code));
    else if (code >> 8 == NGTCP2_CRYPTO_ERROR >> 8)
        fail(&c->why, "%s refused the handshake: %s", peer, alert_text(code));
    else if (code == NGTCP2_CONNECTION_REFUSED)
        fail(&c->why, "%s refused the connection", peer);
    else
        fail(&c->why, "%s closed the connection with QUIC error %#llx", peer,
             (unsigned long long)code);
}

static void close_for_own_reason(struct quic_connection *c, int result)
{
    uint8_t alert = ngtcp2_conn_get_tls_alert(c->conn);
    ngtcp2_ccerr error;

    /* We allow no streams but those of questions, so any other one is over the limit. */
    if (c->broke_protocol || result == NGTCP2_ERR_STREAM_LIMIT)
        ngtcp2_ccerr_set_application_error(&error, DOQ_PROTOCOL_ERROR, NULL, 0);
    else if (alert)
        ngtcp2_ccerr_set_tls_alert(&error, alert, NULL, 0);
    else
        ngtcp2_ccerr_set_liberr(&error, result, NULL, 0);
    output_close(c, &error);
    if (c->why.text[0])
        return;
    if (alert)
        fail(&c->why, "the handshake failed: %s", alert_text(alert));
    else
        fail(&c->why, "the connection failed: %s", ngtcp2_strerror(result));
}

void connection_abort(struct quic_connection *c, int result)
{
    if (c->is_closed)
        return;
    switch (result) {
    case NGTCP2_ERR_DRAINING:
        explain_peers_close(c);
        break;
    case NGTCP2_ERR_IDLE_CLOSE:
        fail(&c->why, "the connection timed out");
        break;
    case NGTCP2_ERR_RECV_VERSION_NEGOTIATION:
        fail(&c->why, "the server does not speak QUIC version 1");
        break;
    case NGTCP2_ERR_HANDSHAKE_TIMEOUT:
    case NGTCP2_ERR_DROP_CONN:
    case NGTCP2_ERR_RETRY:
        fail(&c->why, "the handshake does not finish");
        break;
    default:
        close_for_own_reason(c, result);
    }
    end(c);
}

void connection_report_end(struct quic_connection *c)
{
    c->settings->callbacks->event(c->user, &(struct quic_event){ c->ending, .why = c->why.text });
}
