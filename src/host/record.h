/*
 * What the NSS plugin asks, and the host record that answers it. Programs keep an old plugin loaded
 * across upgrades of the daemon, so version 1 never changes.
 *
 * On the socket the plugin sends one request, and gets a two-byte length and a record. A record is
 * a status byte, a four-byte TTL, and items. An item is 4 or 16 and an address of that length, or 0
 * and a name that ends in a NUL. The first name is the canonical one. Numbers are big-endian.
 *
 * A request by name may be followed by overrides: a NUL, lines of resolv.conf(5), and a NUL. They
 * stand for the program's LOCALDOMAIN and RES_OPTIONS. The first release's daemon does not read
 * them.
 */
#ifndef DOC_HOST_RECORD_H
#define DOC_HOST_RECORD_H

#include "src/host/text.h"
#include "src/wire/wire.h"

#define DOC_HOST_SOCKET_NAME "nss"

enum {
    DOC_HOST_VERSION = 1,
    DOC_HOST_REQUEST_HEADER_LEN = 4,
    DOC_HOST_OVERRIDES_MAX = 256, /* with their last NUL */
    DOC_HOST_RECORD_HEADER_LEN = 5,
    DOC_HOST_ADDRESSES_MAX = 1024, /* of each family */
    DOC_HOST_RECORD_MAX = 40960,   /* holds those and 64 names */
};

enum doc_host_kind { DOC_HOST_BY_NAME, DOC_HOST_BY_ADDRESS };

/* Its first doc_host_request_len bytes are its form on the socket, and its key in the table. */
struct doc_host_request {
    uint8_t version, kind;
    uint8_t address_len; /* by name: 4 or 16 for one family, 0 for both */
    uint8_t len;
    /* An address, or a name in lower case; a NUL; the overrides; a NUL. */
    uint8_t data[256 + DOC_HOST_OVERRIDES_MAX];
};

/* False if the name is empty or too long. */
bool doc_host_request_by_name(struct doc_host_request *request, const char *name,
                              size_t address_len);
/* From 4 or 16 bytes. An IPv4-mapped address becomes the IPv4 one. */
void doc_host_request_by_address(struct doc_host_request *request, const uint8_t *address,
                                 size_t len);
/* The text must fit DOC_HOST_OVERRIDES_MAX. */
void doc_host_request_set_overrides(struct doc_host_request *request, const char *text);
/* Empty if there are none. */
const char *doc_host_request_overrides(const struct doc_host_request *request);
size_t doc_host_request_len(const struct doc_host_request *request);
/* Whether an address of this length belongs in the answer. */
bool doc_host_request_wants(const struct doc_host_request *request, size_t address_len);
/* Whether enough has arrived to call doc_host_request_read. */
bool doc_host_request_is_whole(const uint8_t *bytes, size_t len);
/* False if it is malformed, or of another version. */
bool doc_host_request_read(struct doc_host_request *request, const uint8_t *bytes, size_t len);

enum doc_host_status {
    DOC_HOST_FOUND,
    DOC_HOST_NO_NAME,
    DOC_HOST_NO_DATA,
    DOC_HOST_TRY_AGAIN,
    DOC_HOST_UNAVAILABLE, /* no upstream is configured, so another module may be asked */
};

struct doc_host_item {
    size_t address_len; /* 0 for a name */
    const uint8_t *address;
    struct doc_text name; /* followed by a NUL */
};

/* A view of a checked record. */
struct doc_host_record {
    enum doc_host_status status;
    uint32_t ttl;
    size_t ipv4_count, ipv6_count, name_count;
    struct doc_reader items;
};

/* The writer holds a whole record after each call: what does not fit is left out. */
void doc_host_record_begin(struct doc_writer *w, enum doc_host_status status, uint32_t ttl);
void doc_host_record_add_name(struct doc_writer *w, struct doc_text name);
void doc_host_record_add_address(struct doc_writer *w, const uint8_t *address, size_t len);

/* False unless the record is well-formed, has only valid host names, and suits the request. */
bool doc_host_record_read(struct doc_host_record *record, const struct doc_host_request *request,
                          const uint8_t *bytes, size_t len);
/* Walks a copy of record.items. False at the end. */
bool doc_host_record_next(struct doc_reader *items, struct doc_host_item *item);

#endif
