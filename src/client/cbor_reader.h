/* Reading application/dns+cbor in place, following draft-lenders-dns-cbor-19 with packed=0. */
#ifndef DOC_CLIENT_CBOR_READER_H
#define DOC_CLIENT_CBOR_READER_H

#include "src/client/entry.h"

struct doc_cbor_answers {
    struct doc_reader records; /* failed: a record was malformed */
    struct doc_reader set;     /* what is left of the present RRset */
};

/* Moves past an item, unless it is broken or cut off. */
bool doc_cbor_skip_whole(struct doc_reader *r);

/* Of a query for both families, reads the first question. */
bool doc_cbor_read_query(const uint8_t *msg, size_t len, struct doc_subject *question);

/* Leaves *question alone if the response does not repeat it. */
bool doc_cbor_begin_response(struct doc_cbor_answers *answers, const uint8_t *msg, size_t len,
                             uint16_t *flags, struct doc_subject *question);

/* `entry` must be as the last call left it, since the records of a set share most of it. */
bool doc_cbor_next_answer(struct doc_cbor_answers *answers, const struct doc_subject *question,
                          struct doc_entry *entry);

/* Steps through a name. Returns the label's length, or 0 at the end. */
size_t doc_cbor_next_label(struct doc_reader *name, const uint8_t **label);

/* Writes structured data in the classic format. False if malformed, whether or not it fits. */
bool doc_cbor_expand_data(const struct doc_entry *entry, struct doc_writer *out);

#endif
