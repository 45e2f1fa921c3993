/*
 * The quic:// upstream and listener, with a path between them. path.h has the checks. A changed
 * plaintext is a packet's frames, so the streams and datagrams in it can hold anything.
 */
#include <ngtcp2/ngtcp2_crypto.h>

#include "daemon/upstream/transports.h"
#include "tests/fuzz/asker.h"
#include "tests/fuzz/keys.h"

__typeof__(ngtcp2_crypto_encrypt_cb) __real_ngtcp2_crypto_encrypt_cb,
    __wrap_ngtcp2_crypto_encrypt_cb;

/* The first byte has the settings. A client with a certificate is outside Allow=: it gets Retry. */
enum { WITH_DATAGRAMS = 1, WITH_PADDING = 2, WITH_CERTIFICATE = 4 };

int __wrap_ngtcp2_crypto_encrypt_cb(uint8_t *out, const ngtcp2_crypto_aead *aead,
                                    const ngtcp2_crypto_aead_ctx *key, const uint8_t *plain,
                                    size_t len, const uint8_t *nonce, size_t nonce_len,
                                    const uint8_t *aad, size_t aad_len)
{
    struct piece text = piece_of(plain, len);

    path_change_plaintext(text);
    return __real_ngtcp2_crypto_encrypt_cb(out, aead, key, text.bytes, len, nonce, nonce_len, aad,
                                           aad_len);
}

static void run(struct doc_reader *input)
{
    uint8_t settings = doc_reader_u8(input);
    const char *datagrams = settings & WITH_DATAGRAMS ? "yes" : "no";
    char upstream[256], listen[256];

    text_format(upstream, sizeof upstream,
                "[Upstream]\nURI=quic://192.0.2.9\nCA=a.pem\nDatagrams=%s\nPadding=%s\n%s",
                datagrams, settings & WITH_PADDING ? "yes" : "no",
                settings & WITH_CERTIFICATE ? OWN_CERTIFICATE : "");
    text_format(listen, sizeof listen, "URI=quic://192.0.2.8\n" OWN_CERTIFICATE "Datagrams=%s\n%s",
                datagrams,
                settings & WITH_CERTIFICATE ? "CA=a.pem\nAllow=192.0.2.7\n"
                                            : "Allow=192.0.2.0/31\n");
    ask_over_socket(quic_upstream_new, upstream, listen, input);
}

static void make_seeds(void)
{
    static const uint8_t settings[] = {
        0, WITH_PADDING, 0, WITH_CERTIFICATE, WITH_DATAGRAMS, WITH_DATAGRAMS | WITH_PADDING
    };
    /* A finding: the server retires its first connection ID in the flight of its handshake. */
    static const uint8_t early_retirement[] = { 0,  0,  254, 0,   0,   1,   10,  0,   2,
                                                10, 19, 2,   2,   1,   2,   30,  10,  0,
                                                2,  12, 127, 127, 127, 127, 127, 127, 1,
                                                4,  2,  30,  10,  0,   2,   2,   9 };

    path_make_seeds(settings, COUNT_OF(settings), false);
    doc_writer_bytes(&seed, early_retirement, sizeof early_retirement);
    seed_save();
}

FUZZ_TARGET(quic, run, make_seeds)
