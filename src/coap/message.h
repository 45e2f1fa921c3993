/* CoAP messages (RFC 7252 section 3), read in place and written in order. */
#ifndef DOC_COAP_MESSAGE_H
#define DOC_COAP_MESSAGE_H

#include <doc/status.h>

#include "src/wire/wire.h"

enum { DOC_COAP_TOKEN_MAX = 8, DOC_COAP_ETAG_MAX = 8, DOC_COAP_ECHO_MAX = 40 };
enum { DOC_COAP_DEFAULT_MAX_AGE = 60, DOC_COAP_PAYLOAD_MARKER = 0xff };

enum doc_coap_type { DOC_COAP_CON, DOC_COAP_NON, DOC_COAP_ACK, DOC_COAP_RST };

#define DOC_COAP_CODE(class, detail) ((class) << 5 | (detail))
#define DOC_COAP_CLASS(code) ((code) >> 5)
#define DOC_COAP_DETAIL(code) (31 & (code))

enum doc_coap_code {
    DOC_COAP_EMPTY = 0,
    DOC_COAP_GET = 1,
    DOC_COAP_POST = 2,
    DOC_COAP_FETCH = 5,
    DOC_COAP_VALID = DOC_COAP_CODE(2, 3),
    DOC_COAP_CHANGED = DOC_COAP_CODE(2, 4),
    DOC_COAP_CONTENT = DOC_COAP_CODE(2, 5),
    DOC_COAP_CONTINUE = DOC_COAP_CODE(2, 31),
    DOC_COAP_BAD_REQUEST = DOC_COAP_CODE(4, 0),
    DOC_COAP_UNAUTHORIZED = DOC_COAP_CODE(4, 1),
    DOC_COAP_BAD_OPTION = DOC_COAP_CODE(4, 2),
    DOC_COAP_FORBIDDEN = DOC_COAP_CODE(4, 3),
    DOC_COAP_NOT_FOUND = DOC_COAP_CODE(4, 4),
    DOC_COAP_METHOD_NOT_ALLOWED = DOC_COAP_CODE(4, 5),
    DOC_COAP_NOT_ACCEPTABLE = DOC_COAP_CODE(4, 6),
    DOC_COAP_INCOMPLETE = DOC_COAP_CODE(4, 8),
    DOC_COAP_TOO_LARGE = DOC_COAP_CODE(4, 13),
    DOC_COAP_UNSUPPORTED_FORMAT = DOC_COAP_CODE(4, 15),
    DOC_COAP_TOO_MANY_REQUESTS = DOC_COAP_CODE(4, 29),
    DOC_COAP_INTERNAL_ERROR = DOC_COAP_CODE(5, 0),
    DOC_COAP_BAD_GATEWAY = DOC_COAP_CODE(5, 2),
    DOC_COAP_UNAVAILABLE = DOC_COAP_CODE(5, 3),
    DOC_COAP_GATEWAY_TIMEOUT = DOC_COAP_CODE(5, 4),
    DOC_COAP_PROXYING_NOT_SUPPORTED = DOC_COAP_CODE(5, 5),
    DOC_COAP_HOP_LIMIT_REACHED = DOC_COAP_CODE(5, 8),
};

enum doc_coap_option_number {
    DOC_COAP_URI_HOST = 3,
    DOC_COAP_ETAG = 4,
    DOC_COAP_OBSERVE = 6,
    DOC_COAP_URI_PORT = 7,
    DOC_COAP_OSCORE = 9,
    DOC_COAP_URI_PATH = 11,
    DOC_COAP_CONTENT_FORMAT = 12,
    DOC_COAP_MAX_AGE = 14,
    DOC_COAP_URI_QUERY = 15,
    DOC_COAP_HOP_LIMIT = 16,
    DOC_COAP_ACCEPT = 17,
    DOC_COAP_EDHOC = 21,
    DOC_COAP_BLOCK2 = 23,
    DOC_COAP_BLOCK1 = 27,
    DOC_COAP_SIZE2 = 28,
    DOC_COAP_PROXY_URI = 35,
    DOC_COAP_PROXY_SCHEME = 39,
    DOC_COAP_SIZE1 = 60,
    DOC_COAP_ECHO = 252,
    DOC_COAP_NO_RESPONSE = 258,
    DOC_COAP_REQUEST_TAG = 292,
};

enum doc_coap_format {
    DOC_FORMAT_LINK = 40,
    DOC_FORMAT_DNS_CBOR = 53,        /* as draft-lenders-dns-cbor-19 suggests */
    DOC_FORMAT_DNS_CBOR_PACKED = 54, /* likewise, for packed=1 */
    DOC_FORMAT_DNS = 553,
};

struct doc_coap_header {
    uint8_t type, code;
    uint16_t id;
    uint8_t token_len;
    uint8_t token[DOC_COAP_TOKEN_MAX];
};

/* Points into the parsed buffer. The payload is writable because OSCORE decrypts in place. */
struct doc_coap_message {
    struct doc_coap_header header;
    const uint8_t *options;
    size_t options_len;
    uint8_t *payload;
    size_t payload_len;
};

/* Start a walk from a zeroed option. */
struct doc_coap_option {
    uint16_t number;
    const uint8_t *value;
    size_t len;
};

/* The value of Block1 or Block2 (RFC 7959 section 2.2). A block has 16 << szx bytes. */
struct doc_coap_block {
    uint32_t number;
    bool more;
    uint8_t szx;
};

enum { DOC_COAP_SZX_MAX = 6 };
#define DOC_COAP_BLOCK_SIZE(szx) ((size_t)16 << (szx))

struct doc_coap_writer {
    struct doc_writer out;
    uint16_t last_option;
};

/* DOC_INVALID: not CoAP version 1, so ignore it. DOC_MALFORMED: type and id are set, for a RST. */
enum doc_status doc_coap_parse(struct doc_coap_message *m, uint8_t *buf, size_t len);
/* Parses options and payload alone, and leaves the header as it is. */
enum doc_status doc_coap_parse_body(struct doc_coap_message *m, uint8_t *buf, size_t len);

bool doc_coap_next_option(const struct doc_coap_message *m, struct doc_coap_option *option);
/* The first option with that number. */
bool doc_coap_find(const struct doc_coap_message *m, uint16_t number,
                   struct doc_coap_option *option);
/* Leaves *value alone if the option is absent or longer than four bytes (section 5.4.3). */
bool doc_coap_find_uint(const struct doc_coap_message *m, uint16_t number, uint32_t *value);
/* DOC_AGAIN, and *block is left alone, if the option is absent. */
enum doc_status doc_coap_find_block(const struct doc_coap_message *m, uint16_t number,
                                    struct doc_coap_block *block);

/* Options go in by rising number; anything else fails w->out, as a full buffer does. */
void doc_coap_begin(struct doc_coap_writer *w, uint8_t *buf, size_t cap,
                    const struct doc_coap_header *header);
/* The head of an option whose len bytes the caller writes next. */
void doc_coap_put_option_head(struct doc_coap_writer *w, uint16_t number, size_t len);
void doc_coap_put_option(struct doc_coap_writer *w, uint16_t number, const void *value, size_t len);
void doc_coap_put_uint(struct doc_coap_writer *w, uint16_t number, uint32_t value);
void doc_coap_put_block(struct doc_coap_writer *w, uint16_t number,
                        const struct doc_coap_block *block);
void doc_coap_put_payload(struct doc_coap_writer *w, const void *payload, size_t len);

#endif
