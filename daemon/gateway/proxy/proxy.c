#include "daemon/gateway/proxy/proxy.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/gateway/proxy/cache.h"
#include "daemon/gateway/proxy/onward.h"
#include "daemon/gateway/proxy/options.h"
#include "daemon/gateway/proxy/origin.h"
#include "src/server/request.h"

/* One request to an origin, and the clients that wait for it. */
struct fetch {
    LIST_ENTRY(fetch) link;
    LIST_HEAD(, proxy_wait) waits;
    struct proxy *proxy;
    struct onward onward;
    struct proxy_key key;
    struct doc_etag stale; /* of the cached response that is being revalidated */
    struct channel_request *request;
    struct timer deadline;
};

struct proxy_wait {
    LIST_ENTRY(proxy_wait) link;
    proxy_response_fn *on_response;
    void *user;
    struct proxy_wait **handle;
    size_t options_len;
    uint8_t options[]; /* of the client's request, for its ETags */
};

struct proxy {
    struct proxy_cache cache;
    LIST_HEAD(, fetch) fetches;
    size_t fetch_count, origin_count;
    struct origin origins[];
};

static const uint8_t max_age_zero[] = { 0xd0, DOC_COAP_MAX_AGE - 13 };

static struct doc_coap_message error_message(uint8_t code)
{
    return (struct doc_coap_message){
        .header.code = code,
        .options = max_age_zero,
        .options_len = sizeof max_age_zero,
    };
}

static struct doc_etag etag_of(const struct doc_coap_message *m)
{
    struct doc_coap_option option;
    struct doc_etag etag = { 0 };

    if (doc_coap_find(m, DOC_COAP_ETAG, &option) && option.len <= sizeof etag.bytes) {
        etag.len = (uint8_t)option.len;
        memcpy(etag.bytes, option.value, option.len);
    }
    return etag;
}

static bool is_etag(uint16_t number)
{
    return number == DOC_COAP_ETAG;
}

/* Clients repeat their old ETag with later blocks, and want those blocks all the same. */
static bool client_holds(const struct doc_coap_message *request,
                         const struct doc_coap_message *content)
{
    struct doc_etag etag = etag_of(content);
    struct doc_coap_block block = { 0 };

    doc_coap_find_block(content, DOC_COAP_BLOCK2, &block);
    return etag.len > 0 && block.number == 0 && doc_request_has_etag(request, etag.bytes, etag.len);
}

/* Answers with a 2.05 response at its present age, or with 2.03 if the client has it. */
static void serve_content(const struct doc_coap_message *request, struct doc_coap_message content,
                          uint32_t max_age, proxy_response_fn *on_response, void *user)
{
    struct option_edits edits = { 0 };
    struct doc_coap_header header = { .code = DOC_COAP_CONTENT };
    struct doc_coap_message response;
    uint8_t buf[CHANNEL_MESSAGE_MAX];

    if (client_holds(request, &content)) {
        header.code = DOC_COAP_VALID;
        edits.keep = is_etag;
        content.payload_len = 0;
    }
    option_edits_set_uint(&edits, DOC_COAP_MAX_AGE, max_age);

    size_t len = option_edits_apply(&edits, &header, &content, buf, sizeof buf);

    if (len == 0 || doc_coap_parse(&response, buf, len) != DOC_OK)
        response = error_message(DOC_COAP_BAD_GATEWAY);
    on_response(user, &response);
}

static void wait_leave(struct proxy_wait *wait)
{
    *wait->handle = NULL;
    LIST_REMOVE(wait, link);
}

void proxy_cancel(struct proxy_wait **handle)
{
    struct proxy_wait *wait = *handle;

    if (wait)
        wait_leave(wait);
    free(wait);
}

static void fetch_free(struct fetch *fetch)
{
    if (fetch->request)
        request_end(&fetch->request->base);
    timer_fini(&fetch->deadline);
    LIST_REMOVE(fetch, link);
    fetch->proxy->fetch_count--;
    free(fetch);
}

/* max_age is NULL for a response that goes on unchanged. */
static void fetch_finish(struct fetch *fetch, const struct doc_coap_message *response,
                         const uint32_t *max_age)
{
    struct proxy_wait *next;

    for (struct proxy_wait *wait = LIST_FIRST(&fetch->waits); wait; wait = next) {
        struct doc_coap_message request = { .options = wait->options,
                                            .options_len = wait->options_len };

        next = LIST_NEXT(wait, link);
        wait_leave(wait);
        if (max_age)
            serve_content(&request, *response, *max_age, wait->on_response, wait->user);
        else
            wait->on_response(wait->user, response);
        free(wait);
    }
    fetch_free(fetch);
}

static void fetch_fail(struct fetch *fetch, uint8_t code)
{
    struct doc_coap_message error = error_message(code);

    fetch_finish(fetch, &error, NULL);
}

static size_t write_try(void *user, const struct doc_coap_header *header, uint8_t *out, size_t cap,
                        struct doc_attempt *attempt, struct trace *layers)
{
    struct fetch *fetch = user;
    struct doc_coap_header onward = *header;
    struct option_edits edits = { 0 };
    struct doc_coap_message m;

    (void)layers;
    *attempt = (struct doc_attempt){ 0 };
    if (doc_coap_parse(&m, fetch->onward.message, fetch->onward.len) != DOC_OK)
        return 0;
    if (fetch->stale.len > 0)
        option_edits_set(&edits, DOC_COAP_ETAG, fetch->stale.bytes, fetch->stale.len);
    onward.code = m.header.code;
    return option_edits_apply(&edits, &onward, &m, out, cap);
}

/* The stored response that a 2.03 confirms. NULL if it has been evicted meanwhile. */
static const struct doc_coap_message *confirmed_by(struct fetch *fetch,
                                                   const struct doc_coap_message *valid)
{
    const struct proxy_entry *entry = proxy_cache_find(&fetch->proxy->cache, &fetch->key);
    struct doc_etag etag = etag_of(valid);

    return entry && doc_request_has_etag(&entry->response, etag.bytes, etag.len) ? &entry->response
                                                                                 : NULL;
}

static void take_content(struct fetch *fetch, const struct doc_coap_message *content,
                         const struct doc_coap_message *response)
{
    struct proxy_cache *cache = &fetch->proxy->cache;
    uint32_t max_age = DOC_COAP_DEFAULT_MAX_AGE;
    struct doc_coap_option echo;

    doc_coap_find_uint(response, DOC_COAP_MAX_AGE, &max_age);
    if (!doc_coap_find(content, DOC_COAP_ECHO, &echo)) {
        /* Storing frees the old entry, which is what `content` may point into. */
        proxy_cache_store(cache, &fetch->key, content, max_age);

        const struct proxy_entry *entry = proxy_cache_find(cache, &fetch->key);

        if (entry)
            content = &entry->response;
        else if (content != response)
            content = NULL;
    }
    if (content)
        fetch_finish(fetch, content, &max_age);
    else
        fetch_fail(fetch, DOC_COAP_UNAVAILABLE);
}

static enum channel_verdict read_response(void *user, const struct doc_attempt *attempt,
                                          const struct doc_coap_message *response)
{
    struct fetch *fetch = user;
    uint8_t code = response->header.code;

    (void)attempt;
    if (onward_has_unknown_unsafe_option(response)) {
        fetch_fail(fetch, DOC_COAP_BAD_GATEWAY);
    } else if (!fetch->onward.cacheable || (code != DOC_COAP_CONTENT && code != DOC_COAP_VALID)) {
        fetch_finish(fetch, response, NULL);
    } else if (code == DOC_COAP_CONTENT) {
        take_content(fetch, response, response);
    } else if (confirmed_by(fetch, response)) {
        take_content(fetch, confirmed_by(fetch, response), response);
    } else if (fetch->stale.len > 0) {
        fetch->stale.len = 0;
        return CHANNEL_NEXT;
    } else {
        return CHANNEL_IGNORED; /* to a try that still had the ETag */
    }
    return CHANNEL_ENDED;
}

/* A silent origin has until the deadline. */
static void on_failure(void *user, enum failure failure, const char *why)
{
    struct fetch *fetch = user;

    (void)why;
    if (failure != FAILURE_TIMEOUT)
        fetch_fail(fetch, DOC_COAP_BAD_GATEWAY);
}

static void on_deadline(void *user)
{
    fetch_fail(user, DOC_COAP_GATEWAY_TIMEOUT);
}

/* stale may be NULL. Returns NULL when there is no room. */
static struct fetch *fetch_new(struct proxy *proxy, struct origin *origin,
                               const struct onward *onward, const struct proxy_entry *stale)
{
    static const struct channel_request_ops ops = { write_try, read_response, on_failure };
    struct channel *channel = origin_channel(origin, !onward->cacheable);
    struct fetch *fetch =
        channel && proxy->fetch_count < PROXY_FETCHES_MAX ? calloc(1, sizeof *fetch) : NULL;

    if (!fetch)
        return NULL;
    fetch->proxy = proxy;
    fetch->onward = *onward;
    fetch->key = (struct proxy_key){ origin, fetch->onward.key, onward->key_len };
    if (stale)
        fetch->stale = etag_of(&stale->response);
    LIST_INSERT_HEAD(&proxy->fetches, fetch, link);
    proxy->fetch_count++;
    if (timer_init(&fetch->deadline, on_deadline, fetch))
        fetch->request = channel_request_new(channel, &ops, NULL, fetch);
    if (!fetch->request) {
        fetch_free(fetch);
        return NULL;
    }
    timer_after(&fetch->deadline, PROXY_TIMEOUT_MS);
    return fetch;
}

static struct fetch *find_fetch(const struct proxy *proxy, const struct proxy_key *key)
{
    struct fetch *fetch;

    LIST_FOREACH(fetch, &proxy->fetches, link)
        if (fetch->onward.cacheable && proxy_key_equal(&fetch->key, key))
            return fetch;
    return NULL;
}

static struct origin *find_origin(struct proxy *proxy, const struct uri *target)
{
    for (size_t i = 0; i < proxy->origin_count; i++)
        if (origin_is(&proxy->origins[i], target))
            return &proxy->origins[i];
    return NULL;
}

static bool join(struct fetch *fetch, const struct doc_coap_message *request,
                 const struct proxy_wait *asker)
{
    struct proxy_wait *wait = malloc(sizeof *wait + request->options_len);

    if (!wait)
        return false;
    *wait = *asker;
    wait->options_len = request->options_len;
    memcpy(wait->options, request->options, request->options_len);
    LIST_INSERT_HEAD(&fetch->waits, wait, link);
    *wait->handle = wait;
    return true;
}

/* 0 if the asker has been answered or will be; otherwise the error to answer with. */
static uint8_t serve(struct proxy *proxy, const struct doc_coap_message *request,
                     const struct onward *onward, const struct proxy_wait *asker)
{
    struct origin *origin = find_origin(proxy, &onward->target);

    if (!origin)
        return DOC_COAP_PROXYING_NOT_SUPPORTED;

    struct proxy_key key = { origin, onward->key, onward->key_len };
    const struct proxy_entry *entry =
        onward->cacheable ? proxy_cache_find(&proxy->cache, &key) : NULL;
    uint64_t now = now_ms();

    if (entry && now < entry->expires_ms) {
        serve_content(request, entry->response, (uint32_t)((entry->expires_ms - now) / 1000),
                      asker->on_response, asker->user);
        return 0;
    }

    struct fetch *fetch = onward->cacheable ? find_fetch(proxy, &key) : NULL;

    if (!fetch)
        fetch = fetch_new(proxy, origin, onward, entry);
    return fetch && join(fetch, request, asker) ? 0 : DOC_COAP_UNAVAILABLE;
}

void proxy_forward(struct proxy *proxy, const struct doc_coap_message *request,
                   proxy_response_fn *on_response, void *user, struct proxy_wait **handle)
{
    struct proxy_wait asker = { .on_response = on_response, .user = user, .handle = handle };
    struct onward onward;
    uint8_t refusal = onward_make(&onward, request);

    if (!refusal)
        refusal = serve(proxy, request, &onward, &asker);
    if (refusal) {
        struct doc_coap_message error = error_message(refusal);

        on_response(user, &error);
    }
}

struct proxy *proxy_new(const struct uris *origins, struct error *error)
{
    struct proxy *proxy = calloc(1, sizeof *proxy + origins->count * sizeof(struct origin));

    if (!proxy) {
        fail(error, "out of memory");
        return NULL;
    }
    proxy_cache_init(&proxy->cache);
    proxy->origin_count = origins->count;
    for (size_t i = 0; i < origins->count; i++)
        proxy->origins[i].uri = origins->items[i];
    return proxy;
}

void proxy_free(struct proxy *proxy)
{
    struct fetch *next;

    if (!proxy)
        return;
    for (struct fetch *fetch = LIST_FIRST(&proxy->fetches); fetch; fetch = next) {
        next = LIST_NEXT(fetch, link);
        fetch_fail(fetch, DOC_COAP_UNAVAILABLE);
    }
    for (size_t i = 0; i < proxy->origin_count; i++)
        origin_fini(&proxy->origins[i]);
    proxy_cache_fini(&proxy->cache);
    free(proxy);
}

bool proxy_has_origins(const struct proxy *proxy, const struct uris *origins)
{
    if (proxy->origin_count != origins->count)
        return false;
    for (size_t i = 0; i < origins->count; i++)
        if (!origin_is(&proxy->origins[i], &origins->items[i]))
            return false;
    return true;
}
