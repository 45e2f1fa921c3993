/* The blocking lookup. It uses the public API alone, and so also shows how to drive a client. */
#include <doc/doc.h>

/* Returns the time after the wait. */
static uint64_t receive(struct doc_client *client, const struct doc_link *link, uint64_t now_ms)
{
    /* Having been polled, the client has its deadline ahead, and within its timeout. */
    uint32_t wait_ms = (uint32_t)(doc_client_deadline_ms(client) - now_ms);
    uint8_t *datagram;
    size_t len = link->receive(link->user, wait_ms, &datagram);

    now_ms = link->now_ms(link->user);
    if (len > 0)
        doc_client_receive(client, now_ms, datagram, len);
    return now_ms;
}

enum doc_status doc_resolve(struct doc_client *client, const struct doc_link *link,
                            const char *name, uint16_t type, void *buf, size_t cap,
                            struct doc_answer *answer)
{
    uint64_t now_ms = link->now_ms(link->user);
    struct doc_lookup lookup;
    const uint8_t *datagram;

    /* If it cannot start, the result says why. */
    doc_lookup_start(client, &lookup, now_ms, name, type, buf, cap);
    for (;;) {
        for (size_t len; (len = doc_client_poll(client, now_ms, &datagram)) > 0;)
            link->send(link->user, datagram, len);
        enum doc_status status = doc_lookup_result(&lookup, answer);
        if (status != DOC_AGAIN)
            return status;
        now_ms = receive(client, link, now_ms);
    }
}
