/* The memory of one lookup, which scripts/size links with the library. */
#include <doc/doc.h>

struct doc_client client;
struct doc_lookup lookup;
struct doc_answer answer;

/* The question and the answer; the request in flight borrows what is still free of it. */
uint8_t lookup_buffer[512];
/* One datagram from the network: a block of 256 bytes, with CoAP and OSCORE around it. */
uint8_t datagram_buffer[320];
