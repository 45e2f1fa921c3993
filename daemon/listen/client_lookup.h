/* Looks up all the types that a client's message asks for, and makes one trimmed answer of them. */
#ifndef DOCD_LISTEN_CLIENT_LOOKUP_H
#define DOCD_LISTEN_CLIENT_LOOKUP_H

#include "daemon/format/mqtype.h"
#include "daemon/format/trim.h"
#include "daemon/listen/accounts.h"
#include "daemon/listen/dns_message.h"

/* How long an answer that is ready waits for those of the other types. */
enum { OTHER_TYPES_WAIT_MS = 300 };

enum types_form {
    TYPES_ONE,
    TYPES_IN_OPTION,    /* RFC 10029: the first type is always answered */
    TYPES_AS_QUESTIONS, /* either may be left out */
};

struct client_types {
    enum types_form form;
    struct qtypes asked;
};

/* A zeroed one is idle. It must not move in memory while it runs. */
struct client_lookup {
    /* The owner sets these. */
    struct trim trim;
    size_t room; /* further types are left out of an answer that they would make longer */

    struct qtypes answered; /* set before the callback, in the order asked */

    void (*on_answer)(void *user, const struct answer *answer);
    void *user;
    struct lookup *single;
    struct several *several;
};

/* Reads RFC 10029's option from a query that `client` is of. A bad one sets client->refusal. */
struct client_types client_types_read(struct client_query *client, const uint8_t *msg, size_t len);
/* Tells a client that used the option which types a reply answers. Returns the reply's length. */
size_t client_types_confirm(const struct client_types *types, const struct qtypes *answered,
                            uint8_t *reply, size_t len, size_t cap);

/* What a listener's settings leave out for a client, which need not have an account. */
struct trim client_trim(const struct listen_config *config, const struct account *account,
                        const struct address *from);

/* As resolver_ask. The answer's question is of the first type in `answered`. */
void client_lookup_start(struct client_lookup *lookup, struct resolver *resolver,
                         const struct query *query, const struct client_types *types);
void client_lookup_cancel(struct client_lookup *lookup);

#endif
