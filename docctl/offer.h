/*
 * A DoC server as the network describes it. Whatever was sent, the URI that comes out is one that
 * the configuration accepts, with no byte that could end its line or start a comment.
 */
#ifndef DOCD_DOCCTL_OFFER_H
#define DOCD_DOCCTL_OFFER_H

#include "daemon/config/uri.h"
#include "daemon/text/json.h"
#include "daemon/text/web_links.h"
#include "src/dns/name.h"

enum { OFFER_ADDRESSES_MAX = 16 };

/* Each appends what it finds usable to `offers`, as { uri, foundBy, addresses }. */
void offers_add_link(json_object *offers, const struct uri *server, json_object *addresses,
                     const struct web_link *link);
/* From the data of a ServiceMode record, after its priority (RFC 9953 section 3.2). */
void offers_add_svcb(json_object *offers, const char *owner, struct doc_reader *rdata);

#endif
