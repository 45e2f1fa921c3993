#include "daemon/net/tls_client.h"

#include <openssl/x509v3.h>
#include <string.h>

#include "daemon/keys/tls_policy.h"
#include "daemon/net/system_trust.h"

static int psk_slot(void)
{
    static int slot = -1;

    if (slot < 0)
        slot = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    return slot;
}

static unsigned give_psk(SSL *ssl, const char *hint, char *identity, unsigned identity_cap,
                         unsigned char *key, unsigned key_cap)
{
    const struct psk *psk = SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), psk_slot());

    (void)hint;
    if (strlen(psk->identity) >= identity_cap || psk->key_len > key_cap)
        return 0;
    memcpy(identity, psk->identity, strlen(psk->identity) + 1);
    memcpy(key, psk->key, psk->key_len);
    return (unsigned)psk->key_len;
}

static bool use_psk(SSL_CTX *ctx, struct psk *psk, struct error *error)
{
    if (SSL_CTX_set_ex_data(ctx, psk_slot(), psk) != 1)
        return tls_fail(error, "cannot set the PSK");
    SSL_CTX_set_psk_client_callback(ctx, give_psk);
    return true;
}

static bool expect_host(X509_VERIFY_PARAM *param, const struct uri *uri)
{
    const struct address *address = &uri->address;
    size_t len = strlen(uri->host);
    /* RFC 8310 section 8.1, RFC 9110 section 4.3.4. Released set-ups of others may need the CN. */
    bool ignores_subject = uri->scheme == SCHEME_TLS || uri->scheme == SCHEME_HTTPS;

    if (address->sa.sa_family == AF_INET)
        return X509_VERIFY_PARAM_set1_ip(param, (const uint8_t *)&address->in.sin_addr, 4) == 1;
    if (address->sa.sa_family == AF_INET6)
        return X509_VERIFY_PARAM_set1_ip(param, address->in6.sin6_addr.s6_addr, 16) == 1;
    /* An empty name would turn the check off. */
    if (len > 0 && uri->host[len - 1] == '.')
        len--;
    X509_VERIFY_PARAM_set_hostflags(
        param, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                   (ignores_subject ? X509_CHECK_FLAG_NEVER_CHECK_SUBJECT : 0));
    return len > 0 && X509_VERIFY_PARAM_set1_host(param, uri->host, len) == 1;
}

static bool use_certificates(SSL_CTX *ctx, const struct uri *uri,
                             const struct credentials *credentials, struct error *error)
{
    if (!credentials_apply(credentials, ctx, error))
        return false;
    if (!credentials->authorities && !system_trust_apply(ctx))
        return tls_fail(error, "cannot use the system's certificate authorities");
    return expect_host(SSL_CTX_get0_param(ctx), uri) ||
           tls_fail(error, "cannot check certificates against this host name");
}

static bool offer_alpn(SSL_CTX *ctx, const char *alpn, struct error *error)
{
    char list[32];

    text_format(list, sizeof list, "%c%s", (char)strlen(alpn), alpn);
    return SSL_CTX_set_alpn_protos(ctx, (const uint8_t *)list, (unsigned)strlen(list)) == 0 ||
           tls_fail(error, "cannot offer ALPN");
}

bool tls_client_configure(SSL_CTX *ctx, const struct uri *uri, const struct security *security,
                          const char *alpn, struct error *error)
{
    bool psk = security->psk.count > 0;

    if (!tls_policy_apply(ctx, psk, !psk, error) || (alpn && !offer_alpn(ctx, alpn, error)))
        return false;
    /* With a PSK too: a TLS 1.3 server may ignore it and show a certificate, which must fail. */
    SSL_CTX_set_verify(ctx, SSL_VERIFY_PEER, NULL);
    /* We never resume, so a ticket would be bytes for nothing. */
    SSL_CTX_set_options(ctx, SSL_OP_NO_TICKET);
    return psk ? use_psk(ctx, &security->psk.items[0], error)
               : use_certificates(ctx, uri, &security->credentials, error);
}

void tls_client_set_server_name(SSL *ssl, const struct uri *uri)
{
    char name[sizeof uri->host];
    size_t len = strlen(uri->host);

    /* RFC 6066 section 3: no address, and no last dot. */
    if (uri->address.sa.sa_family != AF_UNSPEC || len == 0)
        return;
    text_format(name, len + (uri->host[len - 1] != '.'), "%s", uri->host);
    SSL_set_tlsext_host_name(ssl, name);
}

bool tls_client_explain_alert(const SSL *ssl, const struct uri *uri, bool sent, int alert,
                              struct error *why)
{
    long verdict = SSL_get_verify_result(ssl);

    if (sent && verdict != X509_V_OK) {
        tls_explain_certificate((int)verdict, uri->host, why);
        return true;
    }
    fail(why, "%s the %s session: %s", sent ? "we gave up" : "the server refused",
         SSL_is_dtls(ssl) ? "DTLS" : "TLS", SSL_alert_desc_string_long(alert));
    return false;
}

const char *tls_client_protection(const struct security *security, bool datagrams)
{
    if (security->psk.count > 0)
        return datagrams ? "DTLS-PSK" : "TLS-PSK";
    return datagrams ? "DTLS-certificate" : "TLS-certificate";
}
