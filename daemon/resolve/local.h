/* Names that never reach the link: localhost, this machine's name, and the hosts file. */
#ifndef DOCD_RESOLVE_LOCAL_H
#define DOCD_RESOLVE_LOCAL_H

#include "daemon/resolve/host_search.h"
#include "daemon/resolve/resolver.h"
#include "src/dns/builder.h"
#include "src/host/local.h"

#define LOCAL_OTHER_FAMILY_RULE                                                                    \
    "the hosts file has this name, with addresses of the other family only; see HostsFile="

struct local_names;

/*
 * `changed` is called from the loop when a local name or the search list changes. Reload it before
 * use. NULL when out of memory.
 */
struct local_names *local_names_new(void (*changed)(void *user), void *user);
/* hosts_file may be NULL. Changes nothing when it fails. */
bool local_names_reload(struct local_names *local, const char *hosts_file, struct error *error);
void local_names_free(struct local_names *local);

/*
 * If the question is local, adds the answer records, of which there may be none, to a message that
 * has its question, and returns true. Devices are not told this machine's name as a loopback
 * address.
 */
bool local_names_answer(struct local_names *local, const struct doc_dns_question *question,
                        bool for_device, struct doc_dns_builder *answer,
                        enum answer_source *source);

/* Whether the name has local records of any type. */
bool local_names_has(struct local_names *local, const uint8_t *name, bool for_device);

/* The answer to a host lookup, with the aliases. The record points into `buf`. */
bool local_names_find(struct local_names *local, const struct doc_host_request *request,
                      uint8_t buf[DOC_HOSTS_RECORD_MAX], struct doc_host_record *record,
                      enum answer_source *source);

/*
 * What the configuration and resolv.conf say of searches; the file is followed from the first call
 * on. Finish the result. False when out of memory or descriptors.
 */
bool local_names_get_search(struct local_names *local, const struct resolver_config *config,
                            struct search *search);

/* True once after each change of the search list, or reload: for a warning about that list. */
bool local_names_may_warn(struct local_names *local);

struct local_names *resolver_get_local_names(const struct resolver *resolver);

#endif
