/* A reply that did not fit its caller's buffer, kept for the same thread's next call. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "nss/sources.h"
#include "nss/system.h"

enum { KEEP_MS = 2000 };

struct kept {
    struct doc_host_request request;
    struct reply reply;
    size_t buffer_len;
    uint64_t since_ms;
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static atomic_bool has_key;

static void forget(void *value)
{
    struct kept *kept = value;

    free(kept->reply.bytes);
    free(kept);
}

static void make_key(void)
{
    has_key = pthread_key_create(&key, forget) == 0;
}

void retry_keep(const struct doc_host_request *request, size_t buffer_len, struct reply reply)
{
    struct kept *kept = malloc(sizeof *kept);

    if (!kept) {
        free(reply.bytes);
        return;
    }
    *kept = (struct kept){ *request, reply, buffer_len, clock_ms() };
    if (pthread_once(&once, make_key) != 0 || !has_key || pthread_setspecific(key, kept) != 0)
        forget(kept);
}

struct reply retry_take(const struct doc_host_request *request, size_t buffer_len)
{
    struct kept *kept = has_key ? pthread_getspecific(key) : NULL;
    struct reply reply = { 0 };

    if (!kept)
        return reply;
    pthread_setspecific(key, NULL);
    if (buffer_len > kept->buffer_len && clock_ms() - kept->since_ms < KEEP_MS &&
        kept->request.len == request->len &&
        memcmp(&kept->request, request, doc_host_request_len(request)) == 0) {
        reply = kept->reply;
        kept->reply.bytes = NULL;
    }
    forget(kept);
    return reply;
}
