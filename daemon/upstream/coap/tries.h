/* The requests that were sent and may still be answered, by token. */
#ifndef DOCD_UPSTREAM_COAP_TRIES_H
#define DOCD_UPSTREAM_COAP_TRIES_H

#include <sys/queue.h>

#include "daemon/base/table.h"
#include "src/exchange/exchange.h"

enum { TRIES_KEPT = 16, TOKEN_SHORT_LEN = 2, TOKEN_RANDOM_LEN = 4 };

struct
try {
    struct table_node node;
    TAILQ_ENTRY(try) link;
    void *request;
    uint8_t token[TOKEN_RANDOM_LEN];
    uint64_t sent_us; /* 0 once it has been answered */
    struct doc_attempt attempt;
};

/* One request's tries, oldest first. */
struct try_list {
    TAILQ_HEAD(, try) items;
    unsigned count;
};

struct tries {
    struct table by_token;
    uint8_t token_len;
    uint16_t counter;
};

void tries_init(struct tries *tries, bool short_tokens);
void tries_fini(struct tries *tries);

/* Puts a token into the header that no kept try has. */
void tries_choose_token(struct tries *tries, struct doc_coap_header *header);
/* Past TRIES_KEPT the list's oldest try is forgotten. False when out of memory. */
bool tries_add(struct tries *tries, struct try_list *list, const struct doc_coap_header *header,
               const struct doc_attempt *attempt, void *request);
struct try *tries_find(const struct tries *tries, const struct doc_coap_header *header);
void tries_forget(struct tries *tries, struct try_list *list);

#endif
