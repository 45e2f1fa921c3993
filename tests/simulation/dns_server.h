/* A resolver whose answer to a name, and its delay, follow from the name's first letter. */
#ifndef TESTS_SIMULATION_DNS_SERVER_H
#define TESTS_SIMULATION_DNS_SERVER_H

#include "src/dns/message.h"

enum name_kind { HEALTHY = 'h', SLOW = 's', DEAD = 'd', LARGE = 'b' };
enum { SLOW_MS = 1000, RECORD_TTL_S = 20 };

/* Writes the response, of at most 1232 bytes, and returns its length; 0 for silence. */
size_t dns_server_answer(const uint8_t *query, size_t len, uint8_t *out, uint32_t *delay_ms);
/* Whether a response has all the addresses of its own question, and no others. */
bool dns_server_confirms(const uint8_t *msg, size_t len);

#endif
