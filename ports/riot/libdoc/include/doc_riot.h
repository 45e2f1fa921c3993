/*
 * RIOT's dns_query, and so ping and sock_udp_name2ep, through libdoc. In the application's
 * Makefile:
 *
 *     EXTERNAL_MODULE_DIRS += DOCD/ports/riot
 *     USEMODULE += libdoc
 *
 * Leave out gcoap_dns and sock_dodtls, which dns_query would ask first.
 */
#ifndef DOC_RIOT_H
#define DOC_RIOT_H

#include <doc/doc.h>
#include <net/sock/udp.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Names fail until this has succeeded. Calling it again moves to another gateway or key. Blocks are
 * at most 256 bytes.
 */
enum doc_status doc_riot_init(const struct doc_config *config, const sock_udp_ep_t *gateway);

#ifdef __cplusplus
}
#endif

#endif
