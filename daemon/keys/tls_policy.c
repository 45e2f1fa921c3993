#include "daemon/keys/tls_policy.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <time.h>

#include "daemon/format/dtls_record.h"

/* By what they add to each record: 16 bytes for the first two, 24 for the rest. */
#define PSK_SUITES "PSK-AES128-CCM8:PSK-CHACHA20-POLY1305:PSK-AES128-GCM-SHA256:PSK-AES128-CCM:"
#define CERTIFICATE_SUITES                                                                         \
    "ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-ECDSA-AES128-CCM8:ECDHE-RSA-CHACHA20-POLY1305:"           \
    "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES128-CCM:"            \
    "ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384"

/* The two suites that RFC 7252 section 9.1.3 makes mandatory. */
enum { PSK_WITH_AES_128_CCM_8 = 0xc0a8, ECDHE_ECDSA_WITH_AES_128_CCM_8 = 0xc0ae };

static int (*usual_security)(const SSL *ssl, const SSL_CTX *ctx, int op, int bits, int nid,
                             void *other, void *extra);

static bool is_ccm_8(const SSL_CIPHER *cipher)
{
    uint16_t suite = SSL_CIPHER_get_protocol_id(cipher);

    return suite == PSK_WITH_AES_128_CCM_8 || suite == ECDHE_ECDSA_WITH_AES_128_CCM_8;
}

/* OpenSSL 3.2 and later rate a suite by its tag. Rate these two by their key, and nothing else. */
static int check_security(const SSL *ssl, const SSL_CTX *ctx, int op, int bits, int nid,
                          void *other, void *extra)
{
    if (((unsigned)op & SSL_SECOP_OTHER_TYPE) == SSL_SECOP_OTHER_CIPHER && is_ccm_8(other))
        bits = 128;
    return usual_security(ssl, ctx, op, bits, nid, other, extra);
}

bool tls_policy_apply(SSL_CTX *ctx, bool psk, bool certificates, struct error *error)
{
    const char *suites = !certificates ? PSK_SUITES
                         : psk         ? PSK_SUITES CERTIFICATE_SUITES
                                       : CERTIFICATE_SUITES;

    if (!usual_security)
        usual_security = SSL_CTX_get_security_callback(ctx);
    SSL_CTX_set_security_callback(ctx, check_security);
    /* A ticket would cost bytes, and outlive the removal of a key. */
    SSL_CTX_set_options(ctx, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION | SSL_OP_NO_TICKET |
                                 SSL_OP_NO_ENCRYPT_THEN_MAC | SSL_OP_CIPHER_SERVER_PREFERENCE);

    /* A context ignores the version that is not of its own kind. */
    bool ok = SSL_CTX_set_min_proto_version(ctx, TLS1_2_VERSION) &&
              SSL_CTX_set_min_proto_version(ctx, DTLS1_2_VERSION) &&
              SSL_CTX_set_cipher_list(ctx, suites);
    /* Nothing is signed under a PSK, but the hello must list something. */
    if (ok && !certificates)
        ok = SSL_CTX_set1_sigalgs_list(ctx, "ECDSA+SHA256:RSA+SHA256");
    return ok || tls_fail(error, "cannot set up (D)TLS");
}

static size_t record_overhead(const SSL *ssl)
{
    const SSL_CIPHER *cipher = SSL_get_current_cipher(ssl);

    return !cipher || is_ccm_8(cipher) || SSL_CIPHER_get_cipher_nid(cipher) == NID_chacha20_poly1305
               ? 16
               : 24;
}

size_t dtls_record_overhead(const SSL *ssl)
{
    return DTLS1_RT_HEADER_LENGTH + record_overhead(ssl);
}

/* OpenSSL skips only the header of such a record, and reads its body as further records. */
static bool has_bad_header(const SSL *ssl, const struct dtls_record *record)
{
    unsigned code = SSL_SESSION_get_max_fragment_length(SSL_get_session(ssl));
    bool is_limited =
        code >= TLSEXT_max_fragment_length_512 && code <= TLSEXT_max_fragment_length_4096;
    size_t most = is_limited ? 256U << code : SSL3_RT_MAX_PLAIN_LENGTH; /* RFC 6066 section 4 */

    return record->version != DTLS1_2_VERSION || record->len > most + record_overhead(ssl);
}

bool dtls_is_malformed(const SSL *ssl, const uint8_t *datagram, size_t len)
{
    struct doc_reader r = { .buf = datagram, .len = len };
    struct dtls_record record;

    while (r.pos < r.len)
        if (!dtls_record_next(&r, &record) ||
            (record.epoch != 0 && record.len < record_overhead(ssl)) ||
            (SSL_is_init_finished(ssl) && has_bad_header(ssl, &record)))
            return true;
    return false;
}

static void explain_dates(const char *problem, struct error *error)
{
    time_t now = time(NULL);
    struct tm parts;
    char date[32] = "?";

    if (gmtime_r(&now, &parts))
        (void)strftime(date, sizeof date, "%Y-%m-%d %H:%M", &parts);
    fail(error, "the certificate %s by this machine's clock, which says %s UTC", problem, date);
}

void tls_explain_certificate(int code, const char *host, struct error *error)
{
    const char *reason = X509_verify_cert_error_string(code);

    switch (code) {
    case X509_V_ERR_CERT_NOT_YET_VALID:
        explain_dates("is not yet valid", error);
        break;
    case X509_V_ERR_CERT_HAS_EXPIRED:
        explain_dates("has expired", error);
        break;
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        fail(error, "the certificate is not for %s", host ? host : "this host");
        break;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
        fail(error, "the certificate is not from a trusted authority (%s); check CA=", reason);
        break;
    default:
        fail(error, "the certificate was refused: %s", reason);
    }
}

void tls_certificate_name(const X509 *certificate, char *out, size_t cap)
{
    if (X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, out,
                                  (int)cap) > 0)
        return;

    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);

    out[0] = '\0';
    for (int i = 0; !out[0] && i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);

        if (name->type == GEN_DNS)
            text_format(out, cap, "%.*s", ASN1_STRING_length(name->d.dNSName),
                        (const char *)ASN1_STRING_get0_data(name->d.dNSName));
    }
    GENERAL_NAMES_free(names);
}

bool tls_fail(struct error *error, const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    return reason ? fail(error, "%s: %s", what, reason) : fail(error, "%s", what);
}
