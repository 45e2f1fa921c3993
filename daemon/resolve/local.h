/* Names that never reach the link: localhost, this machine's name, and the hosts file. */
#ifndef DOCD_RESOLVE_LOCAL_H
#define DOCD_RESOLVE_LOCAL_H

#include "daemon/resolve/host_search.h"
#include "daemon/resolve/resolver.h"
#include "src/dns/builder.h"
#include "src/host/local.h"

struct local_names;

/*
 * hosts_file may be NULL. `changed` is called from the loop when it, the host name or the search
 * list changes.
 */
struct local_names *local_names_new(const char *hosts_file, void (*changed)(void *user), void *user,
                                    struct error *error);
void local_names_free(struct local_names *local);

/*
 * If the name is local, adds the answer records, of which there may be none, to a message that has
 * its question, and returns true. Devices are not told this machine's name as a loopback address.
 */
bool local_names_answer(struct local_names *local, const struct doc_dns_question *question,
                        bool for_device, struct doc_dns_builder *answer,
                        enum answer_source *source);

/* The same for a host lookup, with the aliases. The record points into `buf`. */
bool local_names_find(const struct local_names *local, const struct doc_host_request *request,
                      uint8_t buf[DOC_HOSTS_RECORD_MAX], struct doc_host_record *record,
                      enum answer_source *source);

/*
 * The configured search list, or that of resolv.conf, which is followed from the first call on.
 * Valid until the loop runs again. False when out of memory or descriptors.
 */
bool local_names_get_search(struct local_names *local, const struct resolver_config *config,
                            struct search *search);

/* The resolver's own, until its next reload. */
struct local_names *resolver_get_local_names(const struct resolver *resolver);

#endif
