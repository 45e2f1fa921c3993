#include "daemon/control/varlink/inquiry.h"

#include "daemon/base/loop.h"
#include "daemon/control/varlink/answer.h"
#include "daemon/text/frames.h"
#include "daemon/text/types.h"

enum { TRACE_MAX = 1024 };

static json_object *describe_layers(const struct trace *datagram)
{
    json_object *layers = json_object_new_object();

    json_add_int(layers, "dtls", datagram->dtls);
    json_add_int(layers, "quic", datagram->quic);
    json_add_int(layers, "coap", datagram->coap);
    json_add_int(layers, "oscore", datagram->oscore);
    json_add_int(layers, "dns", datagram->dns);
    return layers;
}

static void on_trace(void *user, const struct trace *datagram)
{
    struct inquiry *self = user;
    size_t len =
        datagram->dtls + datagram->quic + datagram->coap + datagram->oscore + datagram->dns;

    if (json_count(self->trace) >= TRACE_MAX) {
        json_add_bool(self->answer, "truncated", true);
        return;
    }
    json_object *out = json_object_new_object();
    json_add_int(out, "elapsedUs", now_us() - self->started_us);
    json_add_text(out, "direction", datagram->sent ? "sent" : "received");
    json_add_text(out, "summary", datagram->summary ? datagram->summary : "");
    json_add_int(out, "bytes", len);
    json_add(out, "layers", describe_layers(datagram));
    json_add_int(out, "frames", frames_for_payload(len).count);
    json_add(self->trace, NULL, out);
}

static void finish(struct inquiry *self)
{
    json_add_int(self->answer, "elapsedUs", now_us() - self->started_us);
    if (self->trace)
        json_add(self->answer, "trace", self->trace);
    self->on_reply(self->user, json_wrap("answer", self->answer));
}

static void on_answer(void *user, const struct answer *answer)
{
    struct inquiry *self = user;

    answer_describe(self->answer, answer);
    finish(self);
}

static void on_host(void *user, const struct host_result *result)
{
    struct inquiry *self = user;

    if (self->address.sa.sa_family == AF_UNSPEC)
        answer_describe_host(self->answer, result);
    else
        answer_describe_reverse(self->answer, result, self->question.name);
    finish(self);
}

static const uint8_t *address_bytes(const struct address *address, size_t *len)
{
    bool ipv4 = address->sa.sa_family == AF_INET;

    *len = ipv4 ? 4 : 16;
    return ipv4 ? (const uint8_t *)&address->in.sin_addr : address->in6.sin6_addr.s6_addr;
}

static bool read_name(struct inquiry *self, const char *name)
{
    size_t len;

    if (!address_parse(&self->address, name, 0)) {
        self->address = (struct address){ 0 };
        return doc_dns_name_from_text(self->question.name, name) > 0;
    }
    const uint8_t *bytes = address_bytes(&self->address, &len);
    return doc_dns_name_from_address(self->question.name, bytes, len) > 0;
}

static int read_family(json_object *parameters)
{
    if (json_text_is(parameters, "family", "ipv4"))
        return AF_INET;
    return json_text_is(parameters, "family", "ipv6") ? AF_INET6 : AF_UNSPEC;
}

static const char *read_parameters(struct inquiry *self, json_object *parameters)
{
    const char *name = json_get_text(parameters, "name");
    const char *type = json_get_text(parameters, "type");

    self->question.rclass = DOC_DNS_CLASS_IN;
    if (!name || !read_name(self, name))
        return "name";
    if (type &&
        !(type_from_text(&self->question.type, type) && type_can_be_asked(self->question.type)))
        return "type";
    if (json_get(parameters, "family") && (type || read_family(parameters) == AF_UNSPEC))
        return "family";
    if (json_get_bool(parameters, "dnssec") && !type)
        return "dnssec";
    return NULL;
}

static void ask_records(struct inquiry *self, struct resolver *resolver, json_object *parameters)
{
    char type[MNEMONIC_MAX];
    struct query query = { .question = self->question,
                           .dnssec_ok = json_get_bool(parameters, "dnssec"),
                           .client = self->client,
                           .on_answer = on_answer,
                           .on_trace = self->trace ? on_trace : NULL,
                           .user = self };

    json_add_text(self->answer, "type", type_to_text(self->question.type, type));
    resolver_ask(resolver, &query, &self->lookup);
}

static void ask_host(struct inquiry *self, struct resolver *resolver, json_object *parameters)
{
    size_t len;
    struct host_query query = {
        .name = json_get_text(parameters, "name"),
        .family = read_family(parameters),
        .no_search = json_get(parameters, "search") && !json_get_bool(parameters, "search"),
        .client = self->client,
        .on_result = on_host,
        .on_trace = self->trace ? on_trace : NULL,
        .user = self,
    };

    if (self->address.sa.sa_family != AF_UNSPEC) {
        query.name = NULL;
        query.address = address_bytes(&self->address, &len);
        query.family = self->address.sa.sa_family;
    }
    host_ask(resolver, &query, &self->host_lookup);
}

const char *inquiry_start(struct inquiry *inquiry, struct resolver *resolver,
                          json_object *parameters)
{
    const char *invalid = read_parameters(inquiry, parameters);
    if (invalid)
        return invalid;

    inquiry->started_us = now_us();
    inquiry->answer = json_object_new_object();
    json_add_text(inquiry->answer, "name", json_get_text(parameters, "name"));
    if (json_get_bool(parameters, "trace")) {
        inquiry->trace = json_object_new_array();
        if (!inquiry->trace)
            json_add(inquiry->answer, "trace", NULL);
    }
    if (inquiry->question.type)
        ask_records(inquiry, resolver, parameters);
    else
        ask_host(inquiry, resolver, parameters);
    return NULL;
}

void inquiry_cancel(struct inquiry *inquiry)
{
    lookup_cancel(&inquiry->lookup);
    host_cancel(&inquiry->host_lookup);
    json_object_put(inquiry->answer);
    json_object_put(inquiry->trace);
}
