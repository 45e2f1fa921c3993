#include <stdlib.h>
#include <sys/queue.h>

#include "src/dns/builder.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"

struct request {
    struct upstream_request base;
    TAILQ_ENTRY(request) link;
    struct upstream_query query;
    struct piece message;
};

static TAILQ_HEAD(, request) requests = TAILQ_HEAD_INITIALIZER(requests);

struct upstream *upstream_new(const struct upstream_config *config, struct error *error)
{
    struct upstream *upstream = malloc(sizeof *upstream);

    (void)error;
    CHECK(upstream);
    *upstream = (struct upstream){ .config = config, .protection = "none", .failover_ms = 2000 };
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    free(upstream);
}

bool upstream_can_serve(const struct upstream *upstream, const struct upstream_config *config)
{
    return upstream->config == config;
}

void upstream_adopt(struct upstream *upstream, const struct upstream_config *config)
{
    CHECK(upstream->config == config);
}

struct upstream_request *upstream_start(struct upstream *upstream,
                                        const struct upstream_query *query, struct error *error)
{
    struct request *request = malloc(sizeof *request);

    (void)error;
    CHECK(request && doc_dns_validate(query->message, query->len) == DOC_OK);
    *request = (struct request){ .base.upstream = upstream,
                                 .query = *query,
                                 .message = piece_of(query->message, query->len) };
    TAILQ_INSERT_TAIL(&requests, request, link);
    return &request->base;
}

void upstream_cancel(struct upstream_request *request)
{
    TAILQ_REMOVE(&requests, CONTAINER_OF(request, struct request, base), link);
    free(request);
}

void upstream_probe_early(struct upstream_request *request)
{
    CHECK(request->upstream);
}

struct piece upstream_oldest_query(void)
{
    return TAILQ_EMPTY(&requests) ? piece_of(NULL, 0) : TAILQ_FIRST(&requests)->message;
}

void upstream_answer(struct piece message)
{
    struct request *request = TAILQ_FIRST(&requests);
    struct upstream_reply reply = { .failure = "no answer" };

    if (!request)
        return;
    struct upstream_query query = request->query;

    if (doc_dns_validate(message.bytes, message.len) == DOC_OK &&
        doc_dns_answers(message.bytes, message.len, request->message.bytes, request->message.len))
        reply = (struct upstream_reply){ .message = message.bytes, .len = message.len };
    upstream_cancel(&request->base);
    query.on_reply(query.user, &reply);
}

static bool begin_response(struct doc_dns_builder *b, struct piece query,
                           struct doc_dns_question *question)
{
    struct doc_writer w = message_writer();

    doc_dns_build_begin(b, w.buf, w.cap, 0, DOC_DNS_QR | DOC_DNS_RD | DOC_DNS_RA);
    if (!doc_dns_get_question(query.bytes, query.len, question))
        return false;
    doc_dns_build_question(b, question);
    return true;
}

struct piece upstream_make_response(struct piece query, uint8_t count, uint8_t mark, uint32_t ttl)
{
    struct doc_dns_question question;
    struct doc_dns_builder b;
    bool has_question = begin_response(&b, query, &question);

    for (uint8_t i = 0; has_question && i < count; i++) {
        uint8_t data[] = { 3, mark, question.name[1], i };
        struct doc_dns_new_record record = { question.name, question.type, question.rclass,
                                             ttl,           data,          sizeof data };

        doc_dns_build_record(&b, DOC_DNS_ANSWER, &record);
    }
    return piece_of(b.writer.buf, b.writer.len);
}

/* The input gives all but the question. */
static struct piece given_response(struct piece query, struct piece given)
{
    struct doc_dns_question question;
    struct doc_dns_builder b;

    if (given.len < DOC_DNS_HEADER_LEN || !begin_response(&b, query, &question))
        return given;
    doc_copy(b.writer.buf, given.bytes, DOC_DNS_HEADER_LEN);
    doc_writer_bytes(&b.writer, given.bytes + DOC_DNS_HEADER_LEN, given.len - DOC_DNS_HEADER_LEN);
    return piece_of(b.writer.buf, b.writer.len);
}

void upstream_answer_from(struct doc_reader *input)
{
    unsigned kind = doc_reader_u8(input) % ANSWER_KIND_COUNT;
    struct piece query = upstream_oldest_query();

    if (kind == ANSWER_MADE) {
        uint8_t count = doc_reader_u8(input);
        uint8_t ttl = doc_reader_u8(input);

        upstream_answer(upstream_make_response(query, count, ttl, ttl));
    } else {
        upstream_answer(
            given_response(query, kind == ANSWER_GIVEN ? take_piece(input) : piece_of(NULL, 0)));
    }
}

void upstream_seed_sample(size_t index)
{
    struct piece response = sample_response(index % SAMPLE_COUNT);
    size_t records_pos = sample_query(index).len;

    doc_writer_u8(&seed, ANSWER_GIVEN);
    doc_writer_u8(&seed, (uint8_t)(DOC_DNS_HEADER_LEN + response.len - records_pos));
    doc_writer_bytes(&seed, response.bytes, DOC_DNS_HEADER_LEN);
    doc_writer_bytes(&seed, response.bytes + records_pos, response.len - records_pos);
}
