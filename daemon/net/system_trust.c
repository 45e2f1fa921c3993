/*
 * OpenSSL searches its folder by hash when it needs an issuer, but parses its bundle whole for each
 * context, which would hold up the loop and take a megabyte. So the bundle is searched on demand
 * too.
 */
#include "daemon/net/system_trust.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>

/* Only a certificate that has the name's bytes somewhere is worth parsing. */
static X509 *parse_if_subject(const uint8_t *der, long len, const X509_NAME *subject)
{
    const uint8_t *name;
    size_t name_len;

    if (!X509_NAME_get0_der(subject, &name, &name_len) || !memmem(der, (size_t)len, name, name_len))
        return NULL;
    X509 *certificate = d2i_X509_AUX(NULL, &der, len);

    if (certificate && X509_NAME_cmp(X509_get_subject_name(certificate), subject) == 0)
        return certificate;
    X509_free(certificate);
    return NULL;
}

/* Adds all of that subject to the store. The result borrows the store's reference to the first. */
static int search_bundle(X509_LOOKUP *lookup, X509_LOOKUP_TYPE type, const X509_NAME *subject,
                         X509_OBJECT *result)
{
    const char *path = secure_getenv(X509_get_default_cert_file_env());
    uint8_t *der;
    long len;
    bool found = false;

    if (type != X509_LU_X509)
        return 0;
    ERR_set_mark();

    BIO *bundle = BIO_new_file(path ? path : X509_get_default_cert_file(), "re");

    while (bundle &&
           PEM_bytes_read_bio(&der, &len, NULL, PEM_STRING_X509_TRUSTED, bundle, NULL, NULL)) {
        X509 *certificate = parse_if_subject(der, len, subject);

        if (certificate && X509_STORE_add_cert(X509_LOOKUP_get_store(lookup), certificate) &&
            !found && X509_OBJECT_set1_X509(result, certificate)) {
            X509_free(certificate);
            found = true;
        }
        X509_free(certificate);
        OPENSSL_free(der);
    }
    BIO_free(bundle);
    ERR_pop_to_mark();
    return found;
}

bool system_trust_apply(SSL_CTX *ctx)
{
    static X509_LOOKUP_METHOD *method;

    if (!method)
        method = X509_LOOKUP_meth_new("bundle");
    return method && X509_LOOKUP_meth_set_get_by_subject(method, search_bundle) &&
           SSL_CTX_set_default_verify_dir(ctx) == 1 &&
           X509_STORE_add_lookup(SSL_CTX_get_cert_store(ctx), method);
}
