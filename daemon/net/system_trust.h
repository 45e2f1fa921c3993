/* The system's certificate authorities: those that `openssl verify` trusts. */
#ifndef DOCD_SYSTEM_TRUST_H
#define DOCD_SYSTEM_TRUST_H

#include <openssl/ssl.h>
#include <stdbool.h>

/* Nothing is read until a certificate is checked, and then only its issuer is kept. */
bool system_trust_apply(SSL_CTX *ctx);

#endif
