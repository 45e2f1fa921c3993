/* Watches the OSCORE messages of one sender for a nonce that protects two different texts. */
#ifndef TESTS_SUPPORT_NONCES_H
#define TESTS_SUPPORT_NONCES_H

#include "src/oscore/oscore.h"

enum { NONCES_MAX = 8192 };

/* Starts with a count of 0. */
struct nonces {
    size_t count;
    struct {
        uint64_t nonce, text_hash;
    } seen[NONCES_MAX];
};

/*
 * For a protected message; `request` is what it answers, or NULL if it is a request.
 * False if its nonce was used before for other bytes.
 */
bool nonces_note(struct nonces *nonces, const struct doc_coap_message *m,
                 const struct doc_oscore_binding *request);

#endif
