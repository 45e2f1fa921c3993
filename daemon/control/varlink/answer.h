/* The resolver's answers, in the terms of io.docd. */
#ifndef DOCD_CONTROL_VARLINK_ANSWER_H
#define DOCD_CONTROL_VARLINK_ANSWER_H

#include "daemon/resolve/host.h"
#include "daemon/resolve/inspect.h"
#include "daemon/text/json.h"

/* What an answer says to its question. `name` is where its CNAME chain ends. */
enum host_outcome answer_outcome(const struct answer *answer, uint8_t name[DOC_DNS_NAME_MAX]);

/* These add the fields of an Answer, but for the name, to an object. */
void answer_describe(json_object *out, const struct answer *answer);
void answer_describe_host(json_object *out, const struct host_result *result);
/* `name` is the one under in-addr.arpa or ip6.arpa. */
void answer_describe_reverse(json_object *out, const struct host_result *result,
                             const uint8_t *name);

/* Adds the name, and the type. */
void answer_describe_question(json_object *out, const struct doc_dns_question *question);
json_object *answer_describe_cached(const struct cached_answer *entry);

#endif
