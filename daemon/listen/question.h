/* An open question of a dtls:// or quic:// client. */
#ifndef DOCD_LISTEN_QUESTION_H
#define DOCD_LISTEN_QUESTION_H

#include <sys/queue.h>

#include "daemon/listen/dns_message.h"
#include "daemon/listen/listener.h"

/* The first member of a listener's own struct, which comes from malloc. */
struct open_question {
    LIST_ENTRY(open_question) link;
    struct client_query client;
    bool padded; /* so its reply will be */
    struct lookup *lookup;
    /* Called once, perhaps from within open_question_resolve. The answer is NULL for a refusal. */
    void (*reply)(struct open_question *question, const uint8_t *answer, size_t len);
};

LIST_HEAD(open_questions, open_question);

/* False for what is not a query. */
bool open_question_parse(struct open_question *question, const uint8_t *msg, size_t len);
/* Keeps it in `open` until it has its reply, then frees it. Anonymous clients need Allow=. */
void open_question_resolve(struct open_question *question, struct open_questions *open,
                           struct listener *listener, struct resolver *resolver,
                           const struct address *from, bool authenticated);
/* Cancels its lookup. */
void open_question_free(struct open_question *question);
void open_questions_free(struct open_questions *open);

/*
 * Writes the reply, with TC and no records if it is longer than `room`. `out` holds at least
 * `room` and at least 512 bytes. Returns the length.
 */
size_t open_question_write_reply(const struct open_question *question, const uint8_t *answer,
                                 size_t len, uint8_t *out, size_t room);
/* The reply that says: ask again where there is more room. */
size_t open_question_write_truncated(const struct open_question *question, uint8_t *out,
                                     size_t room);

#endif
