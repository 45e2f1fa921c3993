/* DNS messages for seeds, and ways to compare two of them. */
#ifndef TESTS_FUZZ_MESSAGES_H
#define TESTS_FUZZ_MESSAGES_H

#include <doc/doc.h>

#include "src/coap/message.h"
#include "src/dns/message.h"
#include "tests/fuzz/fuzz.h"

enum { SAMPLE_COUNT = 12 };

/* They ask for www.example.org, each for another type. */
struct doc_dns_question sample_question(size_t index);
struct piece sample_query(size_t index);
struct piece sample_response(size_t index);

/* Both are valid, and differ at most in their ID and their compression pointers. */
void check_same_content(struct piece a, struct piece b);

/* The device client gets the same status and the same records from both. */
void check_same_for_device(const struct doc_dns_question *question, struct doc_payload a,
                           struct doc_payload b);
enum doc_status device_parse(struct doc_answer *answer, const struct doc_dns_question *question,
                             struct doc_payload response);

/* A writer of DOC_DNS_MESSAGE_MAX bytes. There is one buffer, so keep results with piece_of. */
struct doc_writer message_writer(void);

#endif
