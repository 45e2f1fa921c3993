#include "nss/lookup.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "nss/sources.h"
#include "nss/system.h"
#include "src/host/local.h"

static enum lookup_result deliver(const struct output *output, const struct doc_host_record *record,
                                  size_t turn)
{
    if (record->status == DOC_HOST_FOUND && !output_write(output, record, turn))
        return LOOKUP_SHORT_BUFFER;
    return (enum lookup_result)record->status;
}

static enum lookup_result answer_localhost(const struct doc_host_request *request,
                                           const struct output *output)
{
    uint8_t bytes[64];
    struct doc_host_record record;
    struct doc_host_local local = {
        .request = request,
        .own_name = "",
        .record = { .buf = bytes, .cap = sizeof bytes },
    };

    if (!doc_host_local_finish(&local) ||
        !doc_host_record_read(&record, request, bytes, local.record.len))
        return LOOKUP_TRY_AGAIN;
    return deliver(output, &record, 0);
}

static bool answer_from_table(const char *folder, const struct doc_host_request *request,
                              const struct output *output, enum lookup_result *result)
{
    static _Atomic uint16_t hits;
    uint64_t now_ms = clock_ms();
    struct doc_host_entry entry;
    struct doc_host_record record;
    size_t turn = 0;

    if (!shared_get(folder, request, now_ms, &entry) ||
        !doc_host_record_read(&record, request, entry.record, entry.len) ||
        record.status > DOC_HOST_NO_DATA)
        return false;
    /* Addresses from the DNS take turns, across programs too. Those of a hosts file have no TTL. */
    if (record.ttl > 0 && (record.ipv4_count > 1 || record.ipv6_count > 1))
        turn = (size_t)(now_ms / 64 % UINT16_MAX) + hits++;

    uint64_t age_s = (now_ms - entry.since_ms) / 1000;
    record.ttl = age_s < record.ttl ? record.ttl - (uint32_t)age_s : 0;
    *result = deliver(output, &record, turn);
    return true;
}

/* Takes over the reply. */
static enum lookup_result answer_from_reply(const struct doc_host_request *request,
                                            const struct output *output, struct reply reply)
{
    struct doc_host_record record;
    enum lookup_result result = LOOKUP_TRY_AGAIN;

    if (doc_host_record_read(&record, request, reply.bytes, reply.len))
        result = deliver(output, &record, 0);
    if (result == LOOKUP_SHORT_BUFFER)
        retry_keep(request, output->buffer_len, reply);
    else
        free(reply.bytes);
    return result;
}

static enum lookup_result ask_around(const char *folder, const struct doc_host_request *request,
                                     const struct output *output)
{
    uint32_t wait_ms = shared_attach(folder);
    struct reply reply = { 0 };
    enum lookup_result result;

    /* The table may have been mapped just now. */
    if (answer_from_table(folder, request, output, &result))
        return result;
    enum daemon_outcome outcome = daemon_ask(folder, request, wait_ms, &reply);

    result = outcome == DAEMON_ABSENT ? LOOKUP_UNAVAILABLE : LOOKUP_TRY_AGAIN;
    if (outcome == DAEMON_ANSWERED) {
        result = answer_from_reply(request, output, reply);
        if (result != LOOKUP_UNAVAILABLE)
            return result;
    }
    reply = (struct reply){ 0 };
    if (!files_ask(request, &reply))
        return LOOKUP_TRY_AGAIN;
    return reply.bytes ? answer_from_reply(request, output, reply) : result;
}

enum lookup_result lookup(const struct doc_host_request *request, const struct output *output)
{
    const char *folder = runtime_folder();
    struct reply kept = retry_take(request, output->buffer_len);
    enum lookup_result result;

    if (kept.bytes)
        return answer_from_reply(request, output, kept);
    if (doc_host_is_localhost(request))
        return answer_localhost(request, output);
    if (answer_from_table(folder, request, output, &result))
        return result;

    /* Every wait is bounded, so a cancellation can wait until nothing is left to leak. */
    int caller_errno = errno;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    result = ask_around(folder, request, output);
    pthread_setcancelstate(cancel_state, NULL);
    errno = caller_errno;
    return result;
}
