/* The blocking lookup, which also shows how to drive a client. */
#include "src/client/state.h"

enum doc_status doc_lookup_await(struct doc_client *client, const struct doc_link *link,
                                 const struct doc_lookup *lookup, struct doc_answer *answer)
{
    uint8_t *received = NULL;
    size_t len = 0;

    for (;;) {
        uint64_t now_ms = link->now_ms(link->user);
        const uint8_t *datagram;

        if (len > 0)
            doc_client_receive(client, now_ms, received, len);
        while ((len = doc_client_poll(client, now_ms, &datagram)) > 0)
            link->send(link->user, datagram, len);
        enum doc_status status = doc_lookup_result(lookup, answer);
        if (status != DOC_AGAIN)
            return status;
        len = link->receive(link->user, doc_client_wait_ms(client, now_ms), &received);
    }
}

enum doc_status doc_resolve(struct doc_client *client, const struct doc_link *link,
                            const char *name, uint16_t type, void *buf, size_t cap,
                            struct doc_answer *answer)
{
    struct doc_lookup lookup;

    /* If it cannot start, the result says why. */
    doc_lookup_start(client, &lookup, link->now_ms(link->user), name, type, buf, cap);
    return doc_lookup_await(client, link, &lookup, answer);
}
