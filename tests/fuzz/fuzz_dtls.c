/* The dtls:// upstream and the DTLS server, with a path between them. path.h has the checks. */
#include "daemon/upstream/transports.h"
#include "tests/fuzz/asker.h"
#include "tests/fuzz/keys.h"

int __real_SSL_write(SSL *ssl, const void *bytes, int len);
int __wrap_SSL_write(SSL *ssl, const void *bytes, int len);

#define UPSTREAM "[Upstream]\nURI=dtls://192.0.2.9\n"
#define LISTEN "URI=dtls://192.0.2.8\nAllow=192.0.2.0/31\n"

int __wrap_SSL_write(SSL *ssl, const void *bytes, int len)
{
    struct piece text = piece_of(bytes, (size_t)len);

    path_change_plaintext(text);
    return __real_SSL_write(ssl, text.bytes, len);
}

/* The first byte picks the keys: most often a PSK, whose handshake is the quickest. */
static void run(struct doc_reader *input)
{
    uint8_t settings = doc_reader_u8(input);

    if (settings == 1)
        ask_over_socket(dtls_upstream_new, UPSTREAM "CA=a.pem\n", LISTEN OWN_CERTIFICATE, input);
    else if (settings == 2)
        ask_over_socket(dtls_upstream_new, UPSTREAM "CA=a.pem\n" OWN_CERTIFICATE,
                        LISTEN "CA=a.pem\n" OWN_CERTIFICATE, input);
    else
        ask_over_socket(dtls_upstream_new, UPSTREAM "PSK=a.psk\n", LISTEN "PSK=a.psk\n", input);
}

static void make_seeds(void)
{
    static const uint8_t settings[] = { 0, 0, 1, 2 };

    path_make_seeds(settings, COUNT_OF(settings), false);
}

FUZZ_TARGET(dtls, run, make_seeds)
