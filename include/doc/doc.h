/*
 * libdoc: DNS over CoAP (RFC 9953) for microcontrollers. See libdoc(3).
 *
 * The caller owns all memory, the clock and the network. Nothing here depends on the switches that
 * the library was built with: asking for a feature that it lacks gives DOC_UNSUPPORTED.
 * Initialise structs by field name, since new fields may be added at their ends.
 */
#ifndef DOC_DOC_H
#define DOC_DOC_H

#include <doc/status.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any other record type can be asked for by its number. */
enum {
    DOC_TYPE_A = 1,
    DOC_TYPE_PTR = 12,
    DOC_TYPE_TXT = 16,
    DOC_TYPE_AAAA = 28,
    DOC_TYPE_SRV = 33
};

/* Memory for the library's private state. Its build checks that the sizes are enough. */
#define DOC_OPAQUE(bytes, pointers)                                                                \
    union {                                                                                        \
        uint64_t align;                                                                            \
        unsigned char memory[(bytes) + (pointers) * sizeof(void *)];                               \
    } opaque

struct doc_client {
    DOC_OPAQUE(184, 18);
};
struct doc_lookup {
    DOC_OPAQUE(120, 12);
};
struct doc_answer {
    DOC_OPAQUE(sizeof(void *) < 4 ? 40 : 28, 29);
};
struct doc_edhoc_state {
    DOC_OPAQUE(776, 16);
};

/* Setting up */

struct doc_bytes {
    const void *data;
    size_t len;
};

/* An OSCORE key, as `docctl keygen` writes it. Leave out what the key does not have. */
struct doc_key {
    struct doc_bytes master_secret, master_salt, sender_id, recipient_id, id_context;
};

/* An EDHOC key, likewise. Its bytes must outlive the client. It needs no slots. */
struct doc_edhoc_key {
    struct doc_bytes private_key, credential, gateway_credential;
};

enum { DOC_SLOT_LEN = 16 };

/*
 * What the board provides; each returns false on failure. With a key, the sequence number is kept
 * in slots 0 and 1, of DOC_SLOT_LEN bytes each. Saving one must not disturb the other, so give each
 * its own flash page. A slot that was never saved must load as all 0xff or all 0x00.
 */
struct doc_port {
    bool (*random)(void *user, uint8_t *out, size_t len);
    bool (*load)(void *user, unsigned slot, uint8_t *out);
    bool (*save)(void *user, unsigned slot, const uint8_t *bytes);
    void *user;
};

/* For RAM that outlasts deep sleep, so that waking writes no slot. It needs no initial value. */
struct doc_retained {
    uint8_t bytes[16];
};

/* Zero means the default. Strings, cache and `retained` must outlive the client; the rest is
 * copied. */
struct doc_config {
    struct doc_port port;
    const struct doc_key *key;
    bool without_oscore;     /* must be set when there is no key, as over a DTLS socket */
    bool cbor;               /* ask in application/dns+cbor, following draft-lenders-dns-cbor-19 */
    uint16_t block_size;     /* 16 to 1024, a power of two (the server's choice) */
    const char *path;        /* of the DoC resource ("/") */
    const char *origin_host; /* the server's name or address, if datagrams go to a CoAP proxy */
    uint16_t origin_port;    /* (5683) */
    uint16_t ack_timeout_ms; /* the wait before the first repeat, which then doubles (2000) */
    uint32_t timeout_ms;     /* for a whole lookup (60000) */
    void *cache;             /* memory to keep answers in (none) */
    size_t cache_size;
    const struct doc_edhoc_key *edhoc_key; /* in place of `key` */
    struct doc_edhoc_state *edhoc_state;   /* memory for it, which must outlive the client */
    struct doc_retained *retained;         /* with `key` (none) */
    /*
     * Is told DOC_KEY_REFUSED or DOC_SEQUENCE_REFUSED at once, with port.user. Anyone can send a
     * refusal, so the lookup goes on unless this returns true. If it fails, that is its status.
     */
    bool (*on_refusal)(void *user, enum doc_status cause);
};

enum doc_status doc_client_init(struct doc_client *client, const struct doc_config *config);

/* Looking up, and waiting for the answer */

struct doc_link {
    uint64_t (*now_ms)(void *user);
    /* A datagram that cannot be sent counts as lost. */
    void (*send)(void *user, const uint8_t *datagram, size_t len);
    /* Waits at most wait_ms; points at a datagram in its own buffer and returns the length, or 0.
     */
    size_t (*receive)(void *user, uint32_t wait_ms, uint8_t **datagram);
    void *user;
};

/* buf holds the question and the answer. DOC_OK means that there is at least one record. */
enum doc_status doc_resolve(struct doc_client *client, const struct doc_link *link,
                            const char *name, uint16_t type, void *buf, size_t cap,
                            struct doc_answer *answer);

enum { DOC_IPV4 = 1, DOC_IPV6 = 2 };

struct doc_address {
    uint8_t bytes[16];
    uint32_t ttl; /* seconds */
    uint8_t len;  /* 4 or 16 */
};

/*
 * The addresses of one family or of DOC_IPV4 | DOC_IPV6, those of IPv6 first. *count is the room
 * for them, and then their number. Of more than fit there or in buf, it gives those that do.
 */
enum doc_status doc_resolve_host(struct doc_client *client, const struct doc_link *link,
                                 const char *name, unsigned families, void *buf, size_t cap,
                                 struct doc_address *addresses, size_t *count);

/* Reading an answer */

struct doc_record {
    uint16_t type;
    uint32_t ttl; /* seconds from the end of the lookup; no longer than any CNAME on the way */
    size_t len;
};

/*
 * Copies out the data of the next record that answers the question, past any CNAMEs: 4 or 16 bytes
 * of address, or another type's data in DNS wire format with its names in full. DOC_NO_DATA after
 * the last. After DOC_NO_SPACE the same record comes again. `record` may be NULL.
 */
enum doc_status doc_answer_next(struct doc_answer *answer, void *data, size_t cap,
                                struct doc_record *record);

/* Turns the name that starts the len bytes at `name`, as in a PTR record's data, into a string. */
enum doc_status doc_name_to_text(char *text, size_t cap, const void *name, size_t len);

/* Looking up from an event loop. now_ms never goes back, but may wrap at 32 bits. */

/* The lookup and buf belong to the client until the lookup has a result or is cancelled. */
enum doc_status doc_lookup_start(struct doc_client *client, struct doc_lookup *lookup,
                                 uint64_t now_ms, const char *name, uint16_t type, void *buf,
                                 size_t cap);
/* DOC_AGAIN until the lookup has ended. The answer points into buf; it is empty unless DOC_OK. */
enum doc_status doc_lookup_result(const struct doc_lookup *lookup, struct doc_answer *answer);
void doc_lookup_cancel(struct doc_client *client, struct doc_lookup *lookup);

/*
 * Returns the length of a datagram to send, which is valid until the next call on this client.
 * Call it until it returns 0: after a start, after each datagram received, and at the deadline.
 */
size_t doc_client_poll(struct doc_client *client, uint64_t now_ms, const uint8_t **datagram);
/* Decrypts in place. Anything but DOC_OK says why the datagram was ignored; lookups go on. */
enum doc_status doc_client_receive(struct doc_client *client, uint64_t now_ms, uint8_t *datagram,
                                   size_t len);
/* How long until the next poll; UINT32_MAX when there is nothing to wait for. */
uint32_t doc_client_wait_ms(const struct doc_client *client, uint64_t now_ms);
/* The same as a time, or UINT64_MAX, for a clock that does not wrap. */
uint64_t doc_client_deadline_ms(const struct doc_client *client);

/* Over a CoAP stack of your own: FETCH the query, then read the whole body of the 2.05 response. */

struct doc_payload {
    const uint8_t *data;
    size_t len;
    uint16_t content_format;
};

/* A name that is not ASCII is written in the classic format even if `cbor` is set. */
enum doc_status doc_query_write(struct doc_payload *query, const char *name, uint16_t type,
                                bool cbor, void *buf, size_t cap);
/* max_age is 60 if the response has no such option. The answer points into both payloads' data. */
enum doc_status doc_answer_parse(struct doc_answer *answer, const struct doc_payload *query,
                                 const struct doc_payload *response, uint32_t max_age);

#ifdef __cplusplus
}
#endif

#endif
