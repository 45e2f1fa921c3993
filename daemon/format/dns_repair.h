/* Responses as old and sloppy servers write them. */
#ifndef DOCD_FORMAT_DNS_REPAIR_H
#define DOCD_FORMAT_DNS_REPAIR_H

#include "src/dns/message.h"

/*
 * Whether it is a response to that question, valid or not; IDs are not compared. Only an error or a
 * truncation may leave the question out, since neither says anything about a name.
 */
bool dns_is_response_to(const uint8_t *msg, size_t len, const uint8_t *query, size_t query_len);

/*
 * Writes such a response anew, as a valid one. It gets its question back, its OPT record moves to
 * the end, and what is malformed or missing after the answers is left out, as are malformed answers
 * of a type that was not asked for. Returns the length, or 0 if an answer that counts is malformed.
 */
size_t dns_repair(const uint8_t *msg, size_t len, const uint8_t *query, size_t query_len,
                  uint8_t *out, size_t cap);

#endif
