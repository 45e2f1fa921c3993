/* The device client's EDHOC. Only a build with DOC_WITH_EDHOC has these. */
#ifndef DOC_CLIENT_EDHOC_H
#define DOC_CLIENT_EDHOC_H

#include "src/client/state.h"

enum doc_status doc_client_edhoc_init(struct doc_client_state *c, const struct doc_config *config);

/* As doc_exchange_write. After DOC_AGAIN the lookup waits for another's handshake. */
enum doc_status doc_client_edhoc_write(struct doc_client_state *c, struct doc_lookup_state *l,
                                       uint64_t now_ms);
/* As doc_exchange_read. */
enum doc_status doc_client_edhoc_read(struct doc_client_state *c, struct doc_lookup_state *l,
                                      const struct doc_coap_message *response, uint64_t now_ms);
/* For every lookup that ends. */
void doc_client_edhoc_leave(struct doc_client_state *c, const struct doc_lookup_state *l);

#endif
