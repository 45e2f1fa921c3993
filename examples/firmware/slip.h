/* Datagrams over the UART, framed as in RFC 1055. A frame is one CoAP message. */
#ifndef SLIP_H
#define SLIP_H

#include <doc/doc.h>

/* For struct doc_link. */
void slip_send(void *user, const uint8_t *datagram, size_t len);
size_t slip_receive(void *user, uint32_t wait_ms, uint8_t **datagram);

#endif
