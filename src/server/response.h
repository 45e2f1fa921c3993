/* Choosing and writing a server's response, with or without OSCORE. */
#ifndef DOC_SERVER_RESPONSE_H
#define DOC_SERVER_RESPONSE_H

#include "src/coap/padding.h"
#include "src/group/group.h"
#include "src/server/representation.h"
#include "src/server/request.h"

enum { DOC_ECHO_LEN = 8 };

/* In a zeroed one every option is absent. */
struct doc_response {
    uint8_t code;
    bool has_etag, has_observe, has_format, has_max_age, has_block1, has_block2, has_echo;
    uint8_t etag[DOC_ETAG_LEN], echo[DOC_ECHO_LEN];
    uint16_t format;
    uint32_t observe, max_age;
    uint32_t size1, size2; /* 0 for none */
    struct doc_coap_block block1, block2;
    const uint8_t *payload; /* borrowed */
    size_t payload_len;
    struct doc_padding padding;
};

/* What of a request shapes the response, once the request itself is gone. */
struct doc_selection {
    bool has_block1, has_block2, wants_size;
    struct doc_coap_block block1, block2;
    uint8_t etag_count;
    uint8_t etags[4][DOC_ETAG_LEN]; /* any further ones are ignored */
};

struct doc_protection {
    const struct doc_oscore_context *context;
    struct doc_oscore_binding request;
    struct doc_oscore_field own_piv; /* empty: use the request's nonce, as doc_oscore_seal allows */
};

struct doc_selection doc_selection_of(const struct doc_request *request);
/* For a client that asked for no block size. `size` is a power of two from 16 on, or 0 for any. */
void doc_selection_limit_blocks(struct doc_selection *selection, size_t size);
bool doc_selection_holds(const struct doc_selection *s,
                         const struct doc_representation *representation);

/* 2.03 if the client holds the representation, else 2.05 with the block that it asked for. */
struct doc_response doc_response_select(const struct doc_selection *selection,
                                        const struct doc_representation *representation);
/* diagnostic may be NULL. */
struct doc_response doc_response_error(uint8_t code, const char *diagnostic);
/* 4.01 with Echo (RFC 9175 section 2.3). */
struct doc_response doc_response_challenge(const uint8_t echo[DOC_ECHO_LEN]);

/* The header's code is ignored. protection may be NULL. Returns the length, or 0 on failure. */
size_t doc_response_write(const struct doc_response *response, const struct doc_coap_header *header,
                          const struct doc_protection *protection, uint8_t *out, size_t cap);

/* The same in answer to a deterministic request, with a Max-Age that lets proxies keep it. */
size_t doc_response_write_signed(const struct doc_response *response,
                                 const struct doc_coap_header *header,
                                 const struct doc_group *group,
                                 const struct doc_group_binding *binding,
                                 const struct doc_oscore_field *own_piv, uint8_t *out, size_t cap);

#endif
