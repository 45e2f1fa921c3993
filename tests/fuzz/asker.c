#include "tests/fuzz/asker.h"

#include "daemon/text/record.h"
#include "tests/fuzz/keys.h"
#include "tests/fuzz/messages.h"

/* The manner of a lookup. With PROBES_EARLY an open one asks for a probe, and is not replaced. */
enum { OBSERVES = 1, TRACES = 2, CANCELS_NEXT = 4, PROBES_EARLY = 32 };

static struct asker {
    struct upstream *upstream;
    bool is_inside; /* a call on the upstream */
    struct lookup_place {
        struct upstream_request *request;
        struct piece query;
        uint8_t manner;
        bool is_answered;
    } lookups[LOOKUP_COUNT];
    struct {
        struct piece message;
        struct etag etag;
    } cached[3]; /* by the name's first letter */
} asker;

static char letter_of(struct piece query)
{
    return (char)query.bytes[DOC_DNS_HEADER_LEN + 1];
}

static bool add_record(void *user, const struct doc_dns_new_record *record)
{
    outcome_add_record(user, record->rdata, record->rdata_len, record->ttl);
    return true;
}

static void cancel(size_t index)
{
    asker.is_inside = true;
    if (asker.lookups[index].request)
        asker.upstream->ops->cancel(asker.lookups[index].request);
    asker.lookups[index].request = NULL;
    asker.is_inside = false;
}

static void on_reply(void *user, const struct upstream_reply *reply)
{
    struct lookup_place *lookup = user;
    struct outcome outcome = { .letter = letter_of(lookup->query) };

    CHECK(lookup->request && !asker.is_inside);
    lookup->is_answered = true;
    if (!reply->more)
        lookup->request = NULL;
    if (reply->message) {
        CHECK(doc_dns_validate(reply->message, reply->len) == DOC_OK);
        CHECK(doc_dns_answers(reply->message, reply->len, lookup->query.bytes, lookup->query.len));
        records_each(reply->message, reply->len, DOC_DNS_ANSWER, add_record, &outcome);
        asker.cached[outcome.letter - 'a'].message = piece_of(reply->message, reply->len);
        asker.cached[outcome.letter - 'a'].etag = reply->etag;
    } else {
        CHECK(!reply->more && reply->failure[0] && is_printable(reply->failure));
    }
    outcome_finish(&outcome);
    if (lookup->manner & CANCELS_NEXT)
        cancel((size_t)(lookup - asker.lookups + lookup->manner / 8) % LOOKUP_COUNT);
}

/* No share is so large that another has wrapped around. */
static void on_trace(void *user, const struct trace *datagram)
{
    const struct lookup_place *lookup = user;

    CHECK(lookup->request && is_printable(datagram->summary));
    CHECK((datagram->dtls | datagram->quic | datagram->coap | datagram->oscore | datagram->dns) <=
          UINT16_MAX);
}

static void start(size_t index, const char *name, uint8_t manner)
{
    struct lookup_place *lookup = &asker.lookups[index];
    struct doc_writer w = message_writer();
    struct doc_payload query;
    struct error error;

    if (lookup->request && (manner & PROBES_EARLY)) {
        asker.upstream->ops->probe_early(lookup->request);
        return;
    }
    cancel(index);
    CHECK(doc_query_write(&query, name, DOC_DNS_A, false, w.buf, w.cap) == DOC_OK);
    *lookup = (struct lookup_place){ .query = piece_of(query.data, query.len), .manner = manner };
    struct upstream_query asked = {
        .message = lookup->query.bytes,
        .len = query.len,
        .cached = asker.cached[name[0] - 'a'].message.bytes,
        .cached_len = asker.cached[name[0] - 'a'].message.len,
        .etag = asker.cached[name[0] - 'a'].etag,
        .observe = (manner & OBSERVES) && asker.upstream->config->observe.count > 0,
        .on_reply = on_reply,
        .on_trace = manner & TRACES ? on_trace : NULL,
        .user = lookup,
    };

    lookup->request = asker.upstream->ops->start(asker.upstream, &asked, &error);
    CHECK(lookup->request);
    lookup->request->upstream = asker.upstream;
}

static bool is_waiting(void)
{
    CHECK(is_printable(asker.upstream->last_error.text));
    for (size_t i = 0; i < LOOKUP_COUNT; i++)
        if (asker.lookups[i].request && !asker.lookups[i].is_answered)
            return true;
    return false;
}

void ask_through(struct upstream *upstream, const struct upstream_config *config,
                 struct path_client client, struct doc_reader *input)
{
    CHECK(upstream);
    CHECK(upstream->config == config);
    asker = (struct asker){ .upstream = upstream };
    client.start = start;
    client.cancel = cancel;
    client.is_waiting = is_waiting;
    path_run(&client, input);
    upstream->ops->free(upstream);
    path_close();
}

void ask_over_socket(struct upstream *(*make)(const struct upstream_config *, struct error *),
                     const char *upstream, const char *listen, struct doc_reader *input)
{
    struct error error;

    certificate_files_write();
    const struct upstream_config *config = &config_of(upstream)->upstreams[0];
    struct path_client client = { .has_key = true,
                                  .has_streams = config->uri.scheme == SCHEME_QUIC,
                                  .receive = client_socket_deliver,
                                  .upset = client_socket_upset };

    client_socket_reset();
    on_client_sent = path_send;
    path_open(listen);
    ask_through(make(config, &error), config, client, input);
}
