/*
 * lwIP's getaddrinfo, gethostbyname and netconn_gethostbyname through libdoc. In lwipopts.h:
 *
 *     #define LWIP_DNS 1
 *     #define LWIP_SO_RCVTIMEO 1
 *     #define LWIP_HOOK_FILENAME "doc_lwip.h"
 *     #define LWIP_HOOK_NETCONN_EXTERNAL_RESOLVE lwip_hook_netconn_external_resolve
 *
 * The raw API's dns_gethostbyname has no such hook, and still asks in plain DNS.
 */
#ifndef DOC_LWIP_H
#define DOC_LWIP_H

#include <doc/doc.h>
#include <lwip/err.h>
#include <lwip/ip_addr.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Call it after tcpip_init and before the first lookup; names fail until it has succeeded. Calling
 * it again moves to another gateway or key. Blocks are at most 256 bytes.
 */
enum doc_status doc_lwip_init(const struct doc_config *config, const ip_addr_t *gateway,
                              u16_t port);

/* ESP-IDF calls it by this name. Lookups from several threads take turns. */
int lwip_hook_netconn_external_resolve(const char *name, ip_addr_t *address, u8_t type, err_t *err);

#ifdef __cplusplus
}
#endif

#endif
