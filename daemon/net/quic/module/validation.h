/* What a server does without keeping state: address validation, refusals and resets. */
#ifndef DOCD_NET_QUIC_MODULE_VALIDATION_H
#define DOCD_NET_QUIC_MODULE_VALIDATION_H

#include "daemon/net/quic/module/connection.h"

enum { SERVER_ID_LEN = 8, GATE_SECRET_LEN = 32 };

struct gate {
    const struct quic_settings *settings;
    uint8_t token_secret[GATE_SECRET_LEN], reset_secret[GATE_SECRET_LEN];
};

/* A client's first packet. */
struct hello {
    const struct udp_peer *from;
    ngtcp2_pkt_hd header;
    ngtcp2_token_type proof; /* of its address; NGTCP2_TOKEN_TYPE_UNKNOWN for none */
    ngtcp2_cid original_id;  /* the one that it chose before any Retry */
};

bool gate_init(struct gate *gate, const struct listen_config *config, struct error *error);

/* Fills in the last two fields. False for a Retry token that is not ours, or is too old. */
bool gate_check_token(const struct gate *gate, struct hello *hello);
/* Spares the client a Retry next time (RFC 9000 section 8.1.3). */
void gate_give_token(const struct gate *gate, ngtcp2_conn *conn);
bool gate_reset_token(const struct gate *gate, const ngtcp2_cid *id, uint8_t *token);

/* Each sends less than it received. */
void gate_retry(const struct gate *gate, const struct hello *hello);
void gate_refuse(const struct gate *gate, const struct hello *hello, uint64_t transport_error);
void gate_offer_versions(const struct gate *gate, const struct udp_peer *to,
                         const ngtcp2_version_cid *ids);
void gate_reset(const struct gate *gate, const struct udp_peer *to, const ngtcp2_cid *id,
                size_t received_len);

#endif
