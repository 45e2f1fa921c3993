/* application/dns+cbor, following draft-lenders-dns-cbor-19, to and from the classic format. */
#ifndef DOCD_FORMAT_DNS_CBOR_H
#define DOCD_FORMAT_DNS_CBOR_H

#include "daemon/base/base.h"
#include "daemon/format/mqtype.h"

/*
 * Classic input must be valid. The encoders return false for a message that the format cannot hold
 * without loss, or that does not fit: send it in the classic format. The ID is dropped, and reads
 * as 0. `question` is that of the query which the response answers. After false, `out` has its old
 * length and has not failed, so it can take the classic message.
 *
 * The format has no place for a response without answers, an authority section without an
 * additional one, or a question that is not ASCII. The classic message must have one question.
 */
bool dns_cbor_encode_query(const uint8_t *msg, size_t len, struct doc_writer *out);
bool dns_cbor_encode_response(const uint8_t *msg, size_t len,
                              const struct doc_dns_question *question, bool include_question,
                              struct doc_writer *out);

/*
 * The decoders fill an empty writer with a valid classic message; unpack.h has their bounds. They
 * read empty sections where the meaning is clear, but not the draft's examples that put a record's
 * TTL before its owner, nor Packed CBOR's join functions.
 */
bool dns_cbor_decode_query(const uint8_t *cbor, size_t len, bool *include_question,
                           struct doc_writer *out, struct error *error);
/* `types` are those of a brief query, or NULL. */
bool dns_cbor_decode_response(const uint8_t *cbor, size_t len, bool packed,
                              const struct doc_dns_question *question, const struct qtypes *types,
                              struct doc_writer *out, struct error *error);

/*
 * Brief messages have nothing but questions and answers, so a denial is an empty answer section (as
 * in the draft's examples, though not in its grammar), and Max-Age has its TTL. A client shows that
 * it reads them by two questions, or by spelling out the query's leading `false`.
 *
 * The classic message's question is written once for each type. A response that answers all that
 * was asked lists none, and decodes with one question for each of `types`.
 */
bool dns_cbor_encode_brief_query(const uint8_t *msg, size_t len, const struct qtypes *types,
                                 struct doc_writer *out);
bool dns_cbor_encode_brief_response(const uint8_t *msg, size_t len, const struct qtypes *listed,
                                    struct doc_writer *out);
bool dns_cbor_starts_with_false(const uint8_t *cbor, size_t len);

#endif
