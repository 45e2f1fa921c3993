/* Reading DNS messages (RFC 1035 section 4) in place. */
#ifndef DOC_DNS_MESSAGE_H
#define DOC_DNS_MESSAGE_H

#include <doc/status.h>

#include "src/dns/name.h"

enum { DOC_DNS_HEADER_LEN = 12, DOC_DNS_CLASS_IN = 1 };
#define DOC_DNS_MESSAGE_MAX 65535U
#define DOC_DNS_TTL_MAX UINT32_C(0x7fffffff) /* RFC 2181 section 8 */

#define DOC_DNS_QR 0x8000U
#define DOC_DNS_OPCODE_MASK 0x7800U
#define DOC_DNS_AA 0x0400U
#define DOC_DNS_TC 0x0200U
#define DOC_DNS_RD 0x0100U
#define DOC_DNS_RA 0x0080U
#define DOC_DNS_AD 0x0020U
#define DOC_DNS_CD 0x0010U
#define DOC_DNS_RCODE_MASK 0x000fU
#define DOC_DNS_EDNS_DO 0x8000U /* in the TTL field of an OPT record */

enum doc_dns_rcode {
    DOC_DNS_NOERROR,
    DOC_DNS_FORMERR,
    DOC_DNS_SERVFAIL,
    DOC_DNS_NXDOMAIN,
    DOC_DNS_NOTIMP,
    DOC_DNS_REFUSED,
    DOC_DNS_BADVERS = 16,
};

enum doc_dns_type {
    DOC_DNS_A = 1,
    DOC_DNS_NS = 2,
    DOC_DNS_CNAME = 5,
    DOC_DNS_SOA = 6,
    DOC_DNS_PTR = 12,
    DOC_DNS_MX = 15,
    DOC_DNS_TXT = 16,
    DOC_DNS_AAAA = 28,
    DOC_DNS_SRV = 33,
    DOC_DNS_DNAME = 39,
    DOC_DNS_OPT = 41,
    DOC_DNS_RRSIG = 46,
    DOC_DNS_NSEC = 47,
    DOC_DNS_NSEC3 = 50,
    DOC_DNS_SVCB = 64,
    DOC_DNS_HTTPS = 65,
    DOC_DNS_TSIG = 250,
    DOC_DNS_IXFR = 251,
    DOC_DNS_AXFR = 252,
    DOC_DNS_ANY = 255,
};

enum doc_dns_section { DOC_DNS_QUESTION, DOC_DNS_ANSWER, DOC_DNS_AUTHORITY, DOC_DNS_ADDITIONAL };

struct doc_dns_question {
    uint8_t name[DOC_DNS_NAME_MAX];
    uint16_t type, rclass;
};

/* A record by its place in a message. */
struct doc_dns_record {
    enum doc_dns_section section;
    size_t name_pos, rdata_pos;
    uint16_t type, rclass, rdata_len;
    uint32_t ttl;
};

struct doc_dns_parser {
    struct doc_reader reader;
    uint16_t id, flags;
    uint16_t count[4];      /* by section */
    uint16_t qtype, qclass; /* of the first question, whose name follows the header */
    enum doc_dns_section section;
    uint16_t left; /* records not yet read in that section */
};

/* Reads the header and the questions. Borrows msg for as long as the parser is used. */
bool doc_dns_parse_begin(struct doc_dns_parser *p, const uint8_t *msg, size_t len);
/* False at the end, and on a malformed record, which also sets p->reader.failed. */
bool doc_dns_parse_next(struct doc_dns_parser *p, struct doc_dns_record *record);

/* Copies out the question. False unless there is exactly one. */
bool doc_dns_get_question(const uint8_t *msg, size_t len, struct doc_dns_question *question);
/* Decompresses the name at pos, such as a record's name_pos. Returns its length, or 0. */
size_t doc_dns_get_name(const uint8_t *msg, size_t len, size_t pos, uint8_t *out);

/* Whether a response repeats the one question of the query. IDs are not compared. */
bool doc_dns_answers(const uint8_t *response, size_t response_len, const uint8_t *query,
                     size_t query_len);

/*
 * Checks a whole message: every name, the data of every type whose layout we know, at most one
 * OPT record and that in its place, and no bytes left over.
 */
enum doc_status doc_dns_validate(const uint8_t *msg, size_t len);

/* Finds the OPT record: rclass is the UDP size, ttl the extended RCODE, version and flags. */
bool doc_dns_find_opt(const uint8_t *msg, size_t len, struct doc_dns_record *opt);

#endif
