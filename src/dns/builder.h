/*
 * Writing DNS messages. Add entries in the order of their sections. Names are compressed against
 * earlier ones of the same letter case, so each keeps its spelling.
 */
#ifndef DOC_DNS_BUILDER_H
#define DOC_DNS_BUILDER_H

#include "src/dns/message.h"

enum { DOC_DNS_BUILDER_TARGETS = 128 };

/* The message is writer.buf[0..writer.len), and is well-formed after every call. */
struct doc_dns_builder {
    struct doc_writer writer; /* failed: an entry, and all after it, was left out */
    uint16_t targets[DOC_DNS_BUILDER_TARGETS];    /* where labels start that a pointer may name */
    uint8_t target_lens[DOC_DNS_BUILDER_TARGETS]; /* of the name from there on, uncompressed */
    size_t target_count;
};

/* A record on its own: the name, and any names in the data, are uncompressed. */
struct doc_dns_new_record {
    const uint8_t *name;
    uint16_t type, rclass;
    uint32_t ttl;
    const uint8_t *rdata;
    size_t rdata_len;
};

void doc_dns_build_begin(struct doc_dns_builder *b, uint8_t *buf, size_t cap, uint16_t id,
                         uint16_t flags);
void doc_dns_build_question(struct doc_dns_builder *b, const struct doc_dns_question *question);
void doc_dns_build_record(struct doc_dns_builder *b, enum doc_dns_section section,
                          const struct doc_dns_new_record *record);
/* Copies a record of another, valid message, with the section and TTL that `record` gives. */
void doc_dns_build_copy(struct doc_dns_builder *b, const uint8_t *msg,
                        const struct doc_dns_record *record);
/* An OPT record without options. ttl holds the extended RCODE, the version and DO. */
void doc_dns_build_opt(struct doc_dns_builder *b, uint16_t udp_size, uint32_t ttl);

#endif
