#define LWIP_DNS 1
#define LWIP_SO_RCVTIMEO 1
#define LWIP_HOOK_FILENAME "doc_lwip.h"
#define LWIP_HOOK_NETCONN_EXTERNAL_RESOLVE lwip_hook_netconn_external_resolve

#define LWIP_HAVE_LOOPIF 1
#define LWIP_NETIF_LOOPBACK 1
#define LWIP_TCP 0
#define LWIP_IPV6_REASS 0
#define LWIP_STATS 0
#define CHECKSUM_CHECK_IP 0
#define MEM_ALIGNMENT 8
#define MEM_SIZE 16384
