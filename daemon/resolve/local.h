/* Names that never reach the link: localhost, this machine's name, and the hosts file. */
#ifndef DOCD_RESOLVE_LOCAL_H
#define DOCD_RESOLVE_LOCAL_H

#include "daemon/resolve/resolver.h"
#include "src/dns/builder.h"

struct local_names;

/* hosts_file may be NULL. `changed` is called from the loop when it or the host name changes. */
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

/* The resolver's own, until its next reload. */
struct local_names *resolver_get_local_names(const struct resolver *resolver);

#endif
