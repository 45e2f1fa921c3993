#include "docctl/well_known.h"

#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/upstream/coap/channel.h"
#include "src/coap/uri.h"

#define RESOURCE "/.well-known/core?rt=core.dns"

enum { RESTARTS_MAX = 3 };

struct fetch {
    const struct upstream_config *server;
    struct channel_request *request; /* NULL once it has ended */
    bool complete;
    struct error *error;

    struct doc_writer *document;
    struct doc_coap_block wanted;
    struct doc_etag etag;
    uint8_t echo[DOC_COAP_ECHO_MAX];
    size_t echo_len;
    uint16_t step;
    unsigned restarts;
};

static size_t write_request(void *user, const struct doc_coap_header *given, uint8_t *out,
                            size_t cap, struct doc_attempt *attempt, struct trace *layers)
{
    struct fetch *fetch = user;
    const struct uri *uri = &fetch->server->uri;
    struct doc_coap_header header = *given;
    struct doc_coap_writer w;

    (void)layers;
    attempt->step = fetch->step;
    header.code = DOC_COAP_GET;
    doc_coap_begin(&w, out, cap, &header);
    if (uri->address.sa.sa_family == AF_UNSPEC)
        doc_coap_put_option(&w, DOC_COAP_URI_HOST, uri->host, strlen(uri->host));
    doc_coap_put_path(&w, RESOURCE);
    doc_coap_put_query(&w, RESOURCE);
    if (fetch->wanted.number > 0)
        doc_coap_put_block(&w, DOC_COAP_BLOCK2, &fetch->wanted);
    if (fetch->echo_len > 0)
        doc_coap_put_option(&w, DOC_COAP_ECHO, fetch->echo, fetch->echo_len);
    return w.out.failed ? 0 : w.out.len;
}

static enum channel_verdict end(struct fetch *fetch, bool complete)
{
    request_end(&fetch->request->base);
    fetch->request = NULL;
    fetch->complete = complete;
    return CHANNEL_ENDED;
}

/* RFC 9175 section 2.4: the server wants proof that the address is ours. */
static bool take_echo(struct fetch *fetch, const struct doc_coap_message *response)
{
    struct doc_coap_option echo;

    if (response->header.code != DOC_COAP_UNAUTHORIZED ||
        !doc_coap_find(response, DOC_COAP_ECHO, &echo) || echo.len > sizeof fetch->echo)
        return false;
    memcpy(fetch->echo, echo.value, echo.len);
    fetch->echo_len = echo.len;
    return ++fetch->restarts <= RESTARTS_MAX;
}

/* Whether this block is of the same version of the document as those before it. */
static bool take_etag(struct fetch *fetch, const struct doc_coap_message *response)
{
    struct doc_coap_option option;
    struct doc_etag etag = { 0 };
    struct doc_etag before = fetch->etag;

    if (doc_coap_find(response, DOC_COAP_ETAG, &option) && option.len <= sizeof etag.bytes) {
        memcpy(etag.bytes, option.value, option.len);
        etag.len = (uint8_t)option.len;
    }
    fetch->etag = etag;
    return fetch->document->len == 0 || memcmp(&etag, &before, sizeof etag) == 0;
}

static enum channel_verdict take_block(struct fetch *fetch, const struct doc_coap_message *response)
{
    struct doc_coap_block block = { 0 };
    enum doc_status found = doc_coap_find_block(response, DOC_COAP_BLOCK2, &block);
    size_t size = DOC_COAP_BLOCK_SIZE(block.szx);

    if (!take_etag(fetch, response)) {
        fetch->document->len = fetch->wanted.number = 0;
        if (++fetch->restarts <= RESTARTS_MAX)
            return CHANNEL_NEXT;
        return end(fetch, fail(fetch->error, "its list of resources keeps changing"));
    }
    if ((found != DOC_OK && found != DOC_AGAIN) || block.number * size != fetch->document->len ||
        (block.more && response->payload_len != size))
        return end(fetch, fail(fetch->error, "it sent blocks that do not fit together"));
    if (response->payload_len > 0)
        doc_writer_bytes(fetch->document, response->payload, response->payload_len);
    if (fetch->document->failed)
        return end(fetch, fail(fetch->error, "its list of resources is longer than %zu bytes",
                               fetch->document->cap));
    fetch->wanted = (struct doc_coap_block){ .number = block.number + 1, .szx = block.szx };
    return block.more ? CHANNEL_NEXT : end(fetch, true);
}

static enum channel_verdict read_response(void *user, const struct doc_attempt *attempt,
                                          const struct doc_coap_message *response)
{
    struct fetch *fetch = user;
    uint8_t code = response->header.code;

    if (attempt->step != fetch->step)
        return CHANNEL_IGNORED;
    fetch->step++;
    if (code == DOC_COAP_CONTENT)
        return take_block(fetch, response);
    if (take_echo(fetch, response))
        return CHANNEL_NEXT;
    if (code == DOC_COAP_NOT_FOUND && fetch->document->len == 0)
        return end(fetch, true);
    return end(fetch, fail(fetch->error, "it answered with CoAP error %d.%02d",
                           DOC_COAP_CLASS(code), DOC_COAP_DETAIL(code)));
}

static void on_failure(void *user, enum failure failure, const char *why)
{
    struct fetch *fetch = user;

    (void)failure;
    end(fetch, fail(fetch->error, "%s", why));
}

static void wait_for_end(struct fetch *fetch)
{
    uint64_t deadline_us = now_us() + 1000 * fetch->server->owner->resolver.timeout_ms;

    fail(fetch->error, "no answer in time");
    for (uint64_t now = now_us(); fetch->request; now = now_us())
        if (now >= deadline_us || sd_event_run(loop_get(), deadline_us - now) < 0)
            end(fetch, false);
}

bool well_known_fetch(const struct upstream_config *server, struct doc_writer *document,
                      struct error *error)
{
    static const struct channel_request_ops ops = { write_request, read_response, on_failure };
    struct fetch fetch = { .server = server, .error = error, .document = document };
    struct upstream upstream = { .config = server };
    int log_level = log_get_level();

    if (!loop_init(error))
        return false;
    struct channel *channel = channel_new(&upstream, NULL);

    fail(error, "out of memory");
    log_set_level(LOG_ERR); /* the caller tells what went wrong */
    if (channel && (fetch.request = channel_request_new(channel, &ops, NULL, &fetch)))
        wait_for_end(&fetch);
    log_set_level(log_level);
    channel_free(channel);
    loop_fini();
    return fetch.complete;
}
