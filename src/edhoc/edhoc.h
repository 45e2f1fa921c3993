/*
 * EDHOC (RFC 9528) with method 3 and cipher suite 2: both ends have a static P-256 key, named by
 * its key ID. A handshake ends in a new OSCORE context, which needs no storage and no clock.
 *
 *   initiator                        responder
 *   write_1         -- message_1 ->  read_1, write_2
 *   read_2          <- message_2 --
 *   write_3, export -- message_3 ->  read_3, export
 *
 * transport.h carries these over CoAP. A step that fails says why, writes nothing and wipes the
 * session; doc_edhoc_put_error then tells the peer. To repeat a message, send the same bytes.
 * No EAD items are sent. Those received are authenticated and ignored, or refused if critical.
 */
#ifndef DOC_EDHOC_H
#define DOC_EDHOC_H

#include "src/cose/credential.h"
#include "src/oscore/oscore.h"

enum {
    DOC_EDHOC_SUITE = 2,
    DOC_EDHOC_MESSAGE_MAX = 72,    /* of those that we write, errors too, without `preferred` */
    DOC_EDHOC_PLAINTEXT_MAX = 256, /* within a message that we read */
};

enum doc_edhoc_result {
    DOC_EDHOC_OK,
    DOC_EDHOC_MALFORMED, /* or too long, or a key that is not on the curve */
    DOC_EDHOC_WRONG_METHOD,
    DOC_EDHOC_WRONG_SUITE,
    DOC_EDHOC_CRITICAL_EAD,
    DOC_EDHOC_EQUAL_IDS,
    DOC_EDHOC_NOT_BY_KID,  /* the peer named its credential in another way */
    DOC_EDHOC_UNKNOWN_KEY, /* we hold no credential with the peer's key ID */
    DOC_EDHOC_FORGED,      /* a changed message, or another key than the one we hold */
    DOC_EDHOC_OUT_OF_TURN,
    DOC_EDHOC_FAILED, /* here: the back end, a short buffer, or an unfit key or random value */
};

/* Our own key. Both parts are borrowed for one call; the credential has a key ID. */
struct doc_edhoc_identity {
    const struct doc_credential *credential;
    const uint8_t *secret;
};

/* One handshake. It holds no pointers, but secrets: end it by export, a failure or wipe. */
struct doc_edhoc {
    /* The connection IDs. own_id becomes OSCORE's Recipient ID, and peer_id its Sender ID. */
    struct doc_oscore_field own_id, peer_id;

    /* Private. */
    uint8_t state;
    enum doc_edhoc_result result;
    uint8_t ephemeral[DOC_CURVE_LEN], peer_ephemeral[DOC_CURVE_LEN];
    uint8_t transcript[DOC_HASH_LEN], prk[DOC_HASH_LEN];
};

/*
 * Returns the credential with that key ID, valid until the step returns, or NULL. The key ID is
 * only a claim until the step succeeds.
 */
typedef const struct doc_credential *doc_edhoc_find_fn(void *user, struct doc_span kid);

/*
 * The initiator. `random` is DOC_CURVE_LEN fresh bytes, for the caller to wipe. `preferred` lists
 * suites that the caller would rather run by other means and the responder refused (section 6.3.1);
 * it is empty for a caller that has only this one.
 */
enum doc_edhoc_result doc_edhoc_write_1(struct doc_edhoc *e, const uint8_t *random,
                                        const struct doc_oscore_field *own_id,
                                        struct doc_span preferred, struct doc_writer *out);
enum doc_edhoc_result doc_edhoc_read_2(struct doc_edhoc *e, const struct doc_credential *responder,
                                       struct doc_span message);
enum doc_edhoc_result doc_edhoc_write_3(struct doc_edhoc *e, const struct doc_edhoc_identity *own,
                                        struct doc_writer *out);

/*
 * The responder. read_1 starts a session and does no curve arithmetic, so an Echo can be asked for
 * after it. own_id must differ from e->peer_id, and from every Recipient ID and own_id in use.
 */
enum doc_edhoc_result doc_edhoc_read_1(struct doc_edhoc *e, struct doc_span message);
enum doc_edhoc_result doc_edhoc_write_2(struct doc_edhoc *e, const uint8_t *random,
                                        const struct doc_oscore_field *own_id,
                                        const struct doc_edhoc_identity *own,
                                        struct doc_writer *out);
enum doc_edhoc_result doc_edhoc_read_3(struct doc_edhoc *e, doc_edhoc_find_fn *find, void *user,
                                       struct doc_span message);

/* Only where message_3 travels in a request of its own, and before export. */
enum doc_edhoc_result doc_edhoc_write_4(struct doc_edhoc *e, struct doc_writer *out);
enum doc_edhoc_result doc_edhoc_read_4(struct doc_edhoc *e, struct doc_span message);

/*
 * Derives the OSCORE context (appendix A.1) and wipes the session, so that it can be had only once.
 * Use it as any other: as doc_endpoint.oscore, or with doc_oscore_open and doc_oscore_seal. Its
 * sequence numbers start at 0 and its replay window starts empty and trusted. Keep all three in
 * memory only, drop them together, and end with doc_crypto_wipe.
 */
enum doc_edhoc_result doc_edhoc_export(struct doc_edhoc *e, struct doc_oscore_context *context);

/* Error messages (section 6). They are not protected, so anyone may have made one. */

enum { DOC_EDHOC_ERROR_TEXT = 1, DOC_EDHOC_ERROR_SUITE, DOC_EDHOC_ERROR_CREDENTIAL };

struct doc_edhoc_error {
    uint32_t code;
    struct doc_span text; /* with DOC_EDHOC_ERROR_TEXT: in the message, and not checked */
};

/* In English, for a log and for the peer. */
const char *doc_edhoc_result_text(enum doc_edhoc_result result);
void doc_edhoc_put_error(struct doc_writer *out, enum doc_edhoc_result result);
/* False if the message is no error message; messages 2 to 4 never are. */
bool doc_edhoc_read_error(struct doc_span message, struct doc_edhoc_error *error);

#endif
