#include "daemon/keys/credentials.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/text_file.h"
#include "daemon/keys/tls_policy.h"

/* Without this, OpenSSL would ask the terminal for a password. */
static int no_password(char *buffer, int size, int writing, void *user)
{
    (void)writing;
    (void)user;
    memset(buffer, 0, (size_t)size);
    return -1;
}

/* The file's lines without their indentation, in memory that is wiped when it is freed. */
static BIO *open_pem(const char *path, struct error *error)
{
    struct text_file file;

    if (!text_file_open(&file, path, error))
        return NULL;
    BIO *bio = BIO_new(BIO_s_mem());
    for (const char *line; bio && (line = text_file_next(&file));) {
        if (*line && (BIO_puts(bio, line) <= 0 || BIO_puts(bio, "\n") <= 0)) {
            BIO_free(bio);
            bio = NULL;
        }
    }
    text_file_close(&file);
    if (!bio)
        fail(error, "out of memory");
    ERR_clear_error();
    return bio;
}

/* Short of memory, OpenSSL keeps a certificate without its key, or marks it invalid for good. */
static bool is_spoilt_for_lack_of_memory(X509 *certificate)
{
    bool is_usable =
        X509_get0_pubkey(certificate) && !(X509_get_extension_flags(certificate) & EXFLAG_INVALID);

    return !is_usable && errno == ENOMEM;
}

static bool read_certificates(STACK_OF(X509) * list, BIO *bio, struct error *error)
{
    int before = sk_X509_num(list);

    errno = 0;
    for (X509 *certificate; (certificate = PEM_read_bio_X509(bio, NULL, no_password, NULL));) {
        if (is_spoilt_for_lack_of_memory(certificate) || !sk_X509_push(list, certificate)) {
            X509_free(certificate);
            return fail(error, "out of memory");
        }
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return tls_fail(error, "a certificate is damaged");
    ERR_clear_error();
    return sk_X509_num(list) > before || fail(error, "there is no certificate in PEM form");
}

static bool load_certificates(STACK_OF(X509) * *list, const char *path, struct error *error)
{
    if (!*list && !(*list = sk_X509_new_null()))
        return fail(error, "out of memory");
    BIO *bio = open_pem(path, error);
    bool ok = bio && (read_certificates(*list, bio, error) || fail_within(error, "%s", path));

    BIO_free(bio);
    return ok;
}

bool credentials_load_chain(struct credentials *c, const char *path, struct error *error)
{
    return load_certificates(&c->chain, path, error);
}

bool credentials_load_authorities(struct credentials *c, const char *path, struct error *error)
{
    return load_certificates(&c->authorities, path, error);
}

bool credentials_load_key(struct credentials *c, const char *path, struct error *error)
{
    BIO *bio = open_pem(path, error);

    if (!bio)
        return false;
    EVP_PKEY_free(c->private_key);
    c->private_key = PEM_read_bio_PrivateKey(bio, NULL, no_password, NULL);
    BIO_free(bio);
    ERR_clear_error();
    free(c->private_key_path);
    if (!(c->private_key_path = strdup(path)))
        return fail(error, "out of memory");
    return c->private_key ||
           fail(error, "%s: there is no private key in PEM form, or it needs a password", path);
}

bool credentials_check(const struct credentials *c, struct error *error)
{
    if (!c->chain && !c->private_key)
        return true;
    if (!c->chain)
        return fail(error, "PrivateKey= needs Certificate=");
    if (!c->private_key)
        return fail(error, "Certificate= needs PrivateKey=");
    bool matches = X509_check_private_key(sk_X509_value(c->chain, 0), c->private_key) == 1;
    ERR_clear_error();
    if (!matches)
        return fail(error, "PrivateKey= does not match the first certificate of Certificate=");

    SSL_CTX *trial = SSL_CTX_new(DTLS_method());
    bool ok = trial ? credentials_apply(c, trial, error) : tls_fail(error, "cannot set up (D)TLS");
    SSL_CTX_free(trial);
    return ok;
}

bool credentials_have_same_authorities(const struct credentials *a, const struct credentials *b)
{
    bool same = sk_X509_num(a->authorities) == sk_X509_num(b->authorities);

    for (int i = 0; same && i < sk_X509_num(a->authorities); i++)
        same = X509_cmp(sk_X509_value(a->authorities, i), sk_X509_value(b->authorities, i)) == 0;
    return same;
}

void credentials_fini(struct credentials *c)
{
    sk_X509_pop_free(c->chain, X509_free);
    sk_X509_pop_free(c->authorities, X509_free);
    EVP_PKEY_free(c->private_key);
    free(c->private_key_path);
    *c = (struct credentials){ 0 };
}

static bool apply_chain(const struct credentials *c, SSL_CTX *ctx)
{
    bool ok = SSL_CTX_use_certificate(ctx, sk_X509_value(c->chain, 0)) == 1 &&
              SSL_CTX_use_PrivateKey(ctx, c->private_key) == 1 && SSL_CTX_clear_chain_certs(ctx);

    for (int i = 1; ok && i < sk_X509_num(c->chain); i++)
        ok = SSL_CTX_add1_chain_cert(ctx, sk_X509_value(c->chain, i));
    /* Send what was configured, and not a root that the peer must have already. */
    SSL_CTX_set_mode(ctx, SSL_MODE_NO_AUTO_CHAIN);
    return ok;
}

bool credentials_apply(const struct credentials *c, SSL_CTX *ctx, struct error *error)
{
    X509_STORE *store = SSL_CTX_get_cert_store(ctx);

    if (c->chain && !apply_chain(c, ctx))
        return tls_fail(error, "cannot use Certificate=");
    for (int i = 0; i < sk_X509_num(c->authorities); i++)
        if (!X509_STORE_add_cert(store, sk_X509_value(c->authorities, i)))
            return tls_fail(error, "cannot use CA=");
    /* CA= may name an intermediate authority, or the peer's own certificate. */
    if (c->authorities)
        X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    return true;
}
