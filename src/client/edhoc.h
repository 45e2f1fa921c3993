/* The device client's EDHOC. */
#ifndef DOC_CLIENT_EDHOC_H
#define DOC_CLIENT_EDHOC_H

#include "src/client/state.h"

#if DOC_WITH_EDHOC

#define DOC_USES_EDHOC(client) ((client)->edhoc != NULL)

enum doc_status doc_client_edhoc_init(struct doc_client_state *c, const struct doc_config *config);

/* As doc_exchange_write. After DOC_AGAIN the lookup waits for another's handshake. */
enum doc_status doc_client_edhoc_write(struct doc_client_state *c, struct doc_lookup_state *l);
/* As doc_exchange_read. */
enum doc_status doc_client_edhoc_read(struct doc_client_state *c, struct doc_lookup_state *l,
                                      const struct doc_coap_message *response);
/* For every lookup that ends. */
void doc_client_edhoc_leave(struct doc_client_state *c, const struct doc_lookup_state *l);

#else

#define DOC_USES_EDHOC(client) false
#define doc_client_edhoc_init(c, config) DOC_UNSUPPORTED
#define doc_client_edhoc_write(c, l) DOC_UNSUPPORTED
#define doc_client_edhoc_read(c, l, response) DOC_UNSUPPORTED
#define doc_client_edhoc_leave(c, l) ((void)0)

#endif

#endif
