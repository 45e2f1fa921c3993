#include "daemon/net/quic/module/validation.h"

#include <gnutls/crypto.h>
#include <string.h>
#include <unistd.h>

enum {
    RETRY_TOKEN_LIFE_S = 30,
    TOKEN_LIFE_S = 6 * 3600, /* as long as a ticket */
    /* RFC 9000 section 10.3. */
    RESET_MIN_LEN = NGTCP2_MIN_STATELESS_RESET_RANDLEN + NGTCP2_STATELESS_RESET_TOKENLEN,
    RESET_MAX_LEN = 43,
};

/*
 * It comes from the private key, so that after a crash we can tell clients that their connections
 * are gone. Listeners that share a key must not share it (RFC 9000 section 21.11).
 */
static bool derive_reset_secret(struct address_validation *validation,
                                const struct listen_config *config)
{
    char host[256] = "", address[ADDRESS_TEXT_MAX], label[512];
    unsigned char *key = NULL;
    int key_len = i2d_PrivateKey(config->security.credentials.private_key, &key);

    if (key_len <= 0)
        return false;
    (void)gethostname(host, sizeof host - 1);
    text_format(label, sizeof label, "docd stateless reset %u %s %s",
                config->owner->resolver.state.instance, host,
                address_format(&config->uri.address, address));
    int result = gnutls_hmac_fast(GNUTLS_MAC_SHA256, key, (size_t)key_len, label, strlen(label),
                                  validation->reset_secret);

    OPENSSL_clear_free(key, (size_t)key_len);
    return result == 0;
}

bool validation_init(struct address_validation *validation, const struct listen_config *config,
                     struct error *error)
{
    random_bytes(validation->token_secret, VALIDATION_SECRET_LEN);
    return derive_reset_secret(validation, config) ||
           fail(error, "cannot use PrivateKey= for QUIC");
}

bool validation_check_token(const struct address_validation *validation, struct hello *hello)
{
    const ngtcp2_pkt_hd *header = &hello->header;
    const struct address *remote = &hello->from->remote;

    hello->proof = NGTCP2_TOKEN_TYPE_UNKNOWN;
    hello->original_id = header->dcid;
    if (header->tokenlen == 0)
        return true;
    if (header->token[0] == NGTCP2_CRYPTO_TOKEN_MAGIC_RETRY2) {
        hello->proof = NGTCP2_TOKEN_TYPE_RETRY;
        return ngtcp2_crypto_verify_retry_token2(
                   &hello->original_id, header->token, header->tokenlen, validation->token_secret,
                   VALIDATION_SECRET_LEN, header->version, &remote->sa, address_len(remote),
                   &header->dcid, RETRY_TOKEN_LIFE_S * NGTCP2_SECONDS, now_ns()) == 0;
    }
    if (ngtcp2_crypto_verify_regular_token(
            header->token, header->tokenlen, validation->token_secret, VALIDATION_SECRET_LEN,
            &remote->sa, address_len(remote), TOKEN_LIFE_S * NGTCP2_SECONDS, now_ns()) == 0)
        hello->proof = NGTCP2_TOKEN_TYPE_NEW_TOKEN;
    return true;
}

void validation_give_token(const struct address_validation *validation, ngtcp2_conn *conn)
{
    const ngtcp2_addr *remote = &ngtcp2_conn_get_path(conn)->remote;
    uint8_t token[NGTCP2_CRYPTO_MAX_REGULAR_TOKENLEN];
    ngtcp2_ssize len =
        ngtcp2_crypto_generate_regular_token(token, validation->token_secret, VALIDATION_SECRET_LEN,
                                             remote->addr, remote->addrlen, now_ns());

    if (len > 0)
        (void)ngtcp2_conn_submit_new_token(conn, token, (size_t)len);
}

bool validation_reset_token(const struct address_validation *validation, const ngtcp2_cid *id,
                            uint8_t *token)
{
    return ngtcp2_crypto_generate_stateless_reset_token(token, validation->reset_secret,
                                                        VALIDATION_SECRET_LEN, id) == 0;
}

static void send_packet(const struct address_validation *validation, const struct udp_peer *to,
                        const uint8_t *packet, ngtcp2_ssize len)
{
    if (len > 0)
        validation->settings->transmit(validation->settings->user, to, packet, (size_t)len);
}

void validation_retry(const struct address_validation *validation, const struct hello *hello)
{
    const ngtcp2_pkt_hd *header = &hello->header;
    const struct address *remote = &hello->from->remote;
    uint8_t token[NGTCP2_CRYPTO_MAX_RETRY_TOKENLEN2], packet[PACKET_MAX];
    ngtcp2_cid id = { .datalen = SERVER_ID_LEN };

    random_bytes(id.data, id.datalen);
    ngtcp2_ssize token_len = ngtcp2_crypto_generate_retry_token2(
        token, validation->token_secret, VALIDATION_SECRET_LEN, header->version, &remote->sa,
        address_len(remote), &id, &header->dcid, now_ns());

    if (token_len > 0)
        send_packet(validation, hello->from, packet,
                    ngtcp2_crypto_write_retry(packet, sizeof packet, header->version, &header->scid,
                                              &id, &header->dcid, token, (size_t)token_len));
}

void validation_refuse(const struct address_validation *validation, const struct hello *hello,
                       uint64_t transport_error)
{
    const ngtcp2_pkt_hd *header = &hello->header;
    uint8_t packet[PACKET_MAX];

    send_packet(validation, hello->from, packet,
                ngtcp2_crypto_write_connection_close(packet, sizeof packet, header->version,
                                                     &header->scid, &header->dcid, transport_error,
                                                     NULL, 0));
}

void validation_offer_versions(const struct address_validation *validation,
                               const struct udp_peer *to, const ngtcp2_version_cid *ids)
{
    const uint32_t version = NGTCP2_PROTO_VER_V1;
    uint8_t packet[PACKET_MAX];

    send_packet(validation, to, packet,
                ngtcp2_pkt_write_version_negotiation(packet, sizeof packet, (uint8_t)random_u32(),
                                                     ids->scid, ids->scidlen, ids->dcid,
                                                     ids->dcidlen, &version, 1));
}

void validation_reset(const struct address_validation *validation, const struct udp_peer *to,
                      const ngtcp2_cid *id, size_t received_len)
{
    uint8_t token[NGTCP2_STATELESS_RESET_TOKENLEN], noise[RESET_MAX_LEN], packet[RESET_MAX_LEN];
    /* Shorter than its cause, so that two servers cannot reset each other for ever. */
    size_t len = received_len > RESET_MAX_LEN ? RESET_MAX_LEN : received_len - 1;

    if (len < RESET_MIN_LEN || !validation_reset_token(validation, id, token))
        return;
    random_bytes(noise, sizeof noise);
    send_packet(validation, to, packet,
                ngtcp2_pkt_write_stateless_reset(packet, len, token, noise, len - sizeof token));
}
