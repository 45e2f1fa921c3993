/* PEM certificates and keys, read once, when the configuration is loaded. */
#ifndef DOCD_KEYS_CREDENTIALS_H
#define DOCD_KEYS_CREDENTIALS_H

#include <openssl/ssl.h>

#include "daemon/base/base.h"

/* Each is NULL when it is not configured. */
struct credentials {
    STACK_OF(X509) * chain; /* our own certificate first */
    EVP_PKEY *private_key;
    char *private_key_path;
    STACK_OF(X509) * authorities;
};

bool credentials_load_chain(struct credentials *c, const char *path, struct error *error);
bool credentials_load_key(struct credentials *c, const char *path, struct error *error);
bool credentials_load_authorities(struct credentials *c, const char *path, struct error *error);
/* The certificate and the key come together, belong together, and are strong enough. */
bool credentials_check(const struct credentials *c, struct error *error);
bool credentials_have_same_authorities(const struct credentials *a, const struct credentials *b);
void credentials_fini(struct credentials *c);

/* Gives a context the chain, the key and the authorities, as far as there are any. */
bool credentials_apply(const struct credentials *c, SSL_CTX *ctx, struct error *error);

#endif
