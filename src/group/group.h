/*
 * Cacheable OSCORE, following draft-ietf-core-cacheable-oscore, whose option number is provisional.
 * Members of a group turn equal requests into equal bytes, which a proxy without keys can cache.
 * The one server signs its responses in Group OSCORE's group mode, so no member can make one up.
 *
 * Messages are protected as they are written, as in oscore.h, and these calls stand in for its:
 *
 *   request   header, outer options below 9, doc_group_put_request_option, further outer options,
 *             doc_group_begin_request, inner options and payload, doc_group_seal_request
 *   response  header, doc_group_begin_response, inner options and payload, doc_group_seal_response
 *
 * A doc_group_binding takes the place of the doc_oscore_binding in a doc_attempt. A client needs no
 * sequence number, and a server no replay window. A request is cached only if all of it repeats, so
 * it should have no inner Echo or Request-Tag, and the same spelling of the question.
 */
#ifndef DOC_GROUP_H
#define DOC_GROUP_H

#include "src/cose/credential.h"
#include "src/oscore/oscore.h"

enum { DOC_COAP_REQUEST_HASH = 548 };
enum { DOC_GROUP_FLAG = 0x20 }; /* in the OSCORE option's first byte: the message is signed */

/*
 * The algorithms are AES-CCM-16-64-128, SHA-256 and, by the server's credential, EdDSA or ES256
 * (which alone works on PSA). Peers must name ECDH-SS + HKDF-256 as the pairwise algorithm.
 */
struct doc_group_params {
    struct doc_span master_secret, master_salt, group_id;
    struct doc_oscore_field client_id; /* the Deterministic Client's, used by every member */
    struct doc_oscore_field server_id;

    /* These three are borrowed for as long as the group is used. */
    struct doc_span server_credential;  /* a CWT Claims Set */
    struct doc_span manager_credential; /* any bytes up to DOC_CREDENTIAL_MAX; may be empty */
    const uint8_t *server_secret;       /* NULL on a client */
};

/* End it with doc_crypto_wipe. */
struct doc_group {
    struct doc_oscore_context keys; /* as the client sees them, on the server too */
    uint8_t signature_key[DOC_AEAD_KEY_LEN];
    struct doc_credential server;
    struct doc_span manager_credential;
    const uint8_t *server_secret;
};

/* What ties a response to its request: the Request-Hash. */
struct doc_group_binding {
    uint8_t hash[DOC_HASH_LEN];
};

/* Fails as doc_oscore_derive, doc_credential_read and doc_credential_check_secret do. */
enum doc_status doc_group_derive(struct doc_group *group, const struct doc_group_params *params);

/* The client. Sealing makes the outer code FETCH; the inner one must be GET or FETCH. */

void doc_group_put_request_option(struct doc_coap_writer *w, const struct doc_group *group);
void doc_group_begin_request(struct doc_coap_writer *w, uint8_t code);
enum doc_status doc_group_seal_request(const struct doc_group *group, struct doc_coap_writer *w,
                                       struct doc_group_binding *binding);

/*
 * Verifies, and decrypts in place, like doc_oscore_open. Ignore the response after:
 *   DOC_UNPROTECTED  it has no OSCORE option
 *   DOC_MISMATCH     it is unsigned, or names another sender, group or request
 *   DOC_FORGED       it was changed, or not signed by the server for this request
 * An old response to the same request passes: that is what lets a cache work.
 */
enum doc_status doc_group_open_response(const struct doc_group *group,
                                        const struct doc_group_binding *binding,
                                        const struct doc_coap_message *outer,
                                        struct doc_coap_message *inner);

/* How long an opened response is fresh. A proxy can shorten that, and never lengthen it. */
uint32_t doc_group_max_age(const struct doc_coap_message *outer,
                           const struct doc_coap_message *inner);

/* The server. */

/* Whether the OSCORE option of a request names this group's Deterministic Client. */
bool doc_group_is_addressed(const struct doc_group *group, const struct doc_oscore_option *option);

/*
 * Decrypts in place. DOC_REFUSED: the request is authentic but its method is not safe, so answer
 * with a protected 4.01; `inner` and `binding` are set. Any other failure gets an unprotected 4.00.
 */
enum doc_status doc_group_open_request(const struct doc_group *group,
                                       const struct doc_coap_message *outer,
                                       struct doc_coap_message *inner,
                                       struct doc_group_binding *binding);

/*
 * Writes the outer options and starts the plaintext. own_piv comes from a sequence number that is
 * never used twice with this group, across restarts too. The inner Max-Age is the caller's to
 * write.
 */
void doc_group_begin_response(struct doc_coap_writer *w, const struct doc_group *group,
                              const struct doc_oscore_field *own_piv, uint32_t max_age,
                              uint8_t code);

/*
 * The draft forbids an inner Max-Age of 0, so an answer that must not be cached has 1 inside and 0
 * outside: honest proxies drop it, clients take the 0, and a dishonest proxy gains one second.
 */
uint32_t doc_group_inner_max_age(uint32_t max_age);

/* Makes the outer code 2.05. DOC_INVALID for an inner Max-Age of 0, or without the secret. */
enum doc_status doc_group_seal_response(const struct doc_group *group,
                                        const struct doc_group_binding *binding,
                                        struct doc_coap_writer *w);

#endif
