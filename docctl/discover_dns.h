/* What discovery asks of the DNS. */
#ifndef DOCD_DOCCTL_DISCOVER_DNS_H
#define DOCD_DOCCTL_DISCOVER_DNS_H

#include "docctl/asker.h"

/* Both append to an array, and complain if the DNS gives no answer at all. */
enum exit_code discover_addresses(struct asker *asker, const char *host, json_object *addresses);
/* The DoC servers in the SVCB records of _dns.HOST, best first, with their addresses. */
enum exit_code discover_by_svcb(struct asker *asker, const char *host, json_object *offers);

#endif
