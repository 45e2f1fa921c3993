/* What a server does without keeping state: address validation, refusals and resets. */
#ifndef DOCD_NET_QUIC_MODULE_VALIDATION_H
#define DOCD_NET_QUIC_MODULE_VALIDATION_H

#include "daemon/net/quic/module/connection.h"

enum { SERVER_ID_LEN = 8, VALIDATION_SECRET_LEN = 32 };

struct address_validation {
    const struct quic_settings *settings;
    uint8_t token_secret[VALIDATION_SECRET_LEN], reset_secret[VALIDATION_SECRET_LEN];
};

/* A client's first packet. */
struct hello {
    const struct udp_peer *from;
    ngtcp2_pkt_hd header;
    ngtcp2_token_type proof; /* of its address; NGTCP2_TOKEN_TYPE_UNKNOWN for none */
    ngtcp2_cid original_id;  /* the one that it chose before any Retry */
};

bool validation_init(struct address_validation *validation, const struct listen_config *config,
                     struct error *error);

/* Fills in the last two fields. False for a Retry token that is not ours, or is too old. */
bool validation_check_token(const struct address_validation *validation, struct hello *hello);
/* Spares the client a Retry next time (RFC 9000 section 8.1.3). */
void validation_give_token(const struct address_validation *validation, ngtcp2_conn *conn);
bool validation_reset_token(const struct address_validation *validation, const ngtcp2_cid *id,
                            uint8_t *token);

/* Each sends less than it received. */
void validation_retry(const struct address_validation *validation, const struct hello *hello);
void validation_refuse(const struct address_validation *validation, const struct hello *hello,
                       uint64_t transport_error);
void validation_offer_versions(const struct address_validation *validation,
                               const struct udp_peer *to, const ngtcp2_version_cid *ids);
void validation_reset(const struct address_validation *validation, const struct udp_peer *to,
                      const ngtcp2_cid *id, size_t received_len);

#endif
