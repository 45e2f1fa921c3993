/*
 * OSCORE (RFC 8613) with AES-CCM-16-64-128 and HKDF-SHA-256.
 *
 * A message is protected as it is written, with no second buffer: header and outer options, the
 * OSCORE option in its place among them, doc_oscore_begin_inner, inner options and payload,
 * doc_oscore_seal. Sequence numbers are the caller's, who must never pass one twice.
 */
#ifndef DOC_OSCORE_H
#define DOC_OSCORE_H

#include "src/coap/message.h"
#include "src/port/crypto.h"

enum { DOC_OSCORE_ID_MAX = 7, DOC_OSCORE_PIV_MAX = 5, DOC_OSCORE_ID_CONTEXT_MAX = 32 };
enum { DOC_OSCORE_AEAD_ALGORITHM = 10, DOC_OSCORE_HAS_KID = 0x08 };
#define DOC_OSCORE_SEQUENCE_MAX ((UINT64_C(1) << 40) - 1)

/* A Sender ID or a Partial IV. */
struct doc_oscore_field {
    uint8_t len;
    uint8_t bytes[DOC_OSCORE_ID_MAX];
};

struct doc_oscore_params {
    const uint8_t *master_secret, *master_salt;
    size_t master_secret_len, master_salt_len;
    struct doc_oscore_field sender_id, recipient_id;
    const uint8_t *id_context; /* NULL for none, which is not the same as an empty one */
    size_t id_context_len;
};

struct doc_oscore_context {
    uint8_t sender_key[DOC_AEAD_KEY_LEN], recipient_key[DOC_AEAD_KEY_LEN];
    uint8_t common_iv[DOC_AEAD_NONCE_LEN];
    struct doc_oscore_field sender_id, recipient_id;
    bool has_id_context;
    uint8_t id_context_len;
    uint8_t id_context[DOC_OSCORE_ID_CONTEXT_MAX];
};

/* What ties a response to its request (section 7.1). */
struct doc_oscore_binding {
    struct doc_oscore_field kid, piv;
};

/* The OSCORE option (section 6.1). piv.len is 0 when there is no Partial IV. */
struct doc_oscore_option {
    struct doc_oscore_field kid, piv;
    bool has_kid;
    const uint8_t *kid_context; /* in the message; NULL for none */
    size_t kid_context_len;
};

/* DOC_INVALID for an empty secret, equal IDs, or an ID or ID Context that is too long. */
enum doc_status doc_oscore_derive(struct doc_oscore_context *context,
                                  const struct doc_oscore_params *params);

bool doc_oscore_field_equal(const struct doc_oscore_field *a, const struct doc_oscore_field *b);

/* The AEAD nonce (section 5.2) for a Partial IV that the endpoint `id` chose. */
void doc_oscore_make_nonce(uint8_t *nonce, const uint8_t *common_iv,
                           const struct doc_oscore_field *id, const struct doc_oscore_field *piv);

/* DOC_KEY_EXHAUSTED past DOC_OSCORE_SEQUENCE_MAX. */
enum doc_status doc_oscore_piv_from_sequence(struct doc_oscore_field *piv, uint64_t sequence);
uint64_t doc_oscore_piv_to_sequence(const struct doc_oscore_field *piv);

/* Allows flags of an extension in the option's first byte, which are otherwise malformed. */
enum doc_status doc_oscore_read_option_with(const struct doc_coap_message *m, unsigned more_flags,
                                            struct doc_oscore_option *option);

/* DOC_UNPROTECTED if the message has no OSCORE option. */
static inline enum doc_status doc_oscore_read_option(const struct doc_coap_message *m,
                                                     struct doc_oscore_option *option)
{
    return doc_oscore_read_option_with(m, 0, option);
}

void doc_oscore_put_request_option(struct doc_coap_writer *w,
                                   const struct doc_oscore_context *context,
                                   const struct doc_oscore_field *piv);
/* own_piv is NULL for a response that uses the request's nonce. */
void doc_oscore_put_response_option(struct doc_coap_writer *w,
                                    const struct doc_oscore_field *own_piv);

/* Ends the outer message and starts the plaintext; returns where, for doc_oscore_seal. */
size_t doc_oscore_begin_inner(struct doc_coap_writer *w, uint8_t code);

/*
 * Encrypts the plaintext. A request passes its own binding and no own_piv. A response may go
 * without own_piv only once a request, and only if a replay window proved that request new.
 */
enum doc_status doc_oscore_seal(const struct doc_oscore_context *context,
                                const struct doc_oscore_binding *request,
                                const struct doc_oscore_field *own_piv, struct doc_coap_writer *w,
                                size_t inner_pos);

/*
 * Decrypts outer's payload in place. `inner` gets outer's header with the protected code, and only
 * the protected options. peer_piv is a response's own Partial IV; NULL or empty otherwise.
 * DOC_MALFORMED means that the message is authentic but its plaintext is broken.
 */
enum doc_status doc_oscore_open(const struct doc_oscore_context *context,
                                const struct doc_oscore_binding *request,
                                const struct doc_oscore_field *peer_piv,
                                const struct doc_coap_message *outer,
                                struct doc_coap_message *inner);

#endif
