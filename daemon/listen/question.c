#include "daemon/listen/question.h"

#include <stdlib.h>

#include "daemon/format/edns.h"

enum { REPLY_CAP_MIN = 512, OPT_LEN = 11, FLAGS_POS = 2 };

bool open_question_parse(struct open_question *question, const uint8_t *msg, size_t len)
{
    question->lookup = NULL;
    question->padded = edns_has_option(msg, len, EDNS_PADDING);
    return client_query_parse(&question->client, msg, len);
}

void open_question_free(struct open_question *question)
{
    lookup_cancel(&question->lookup);
    LIST_REMOVE(question, link);
    free(question);
}

void open_questions_free(struct open_questions *open)
{
    for (struct open_question *question = LIST_FIRST(open), *next; question; question = next) {
        next = LIST_NEXT(question, link);
        open_question_free(question);
    }
}

static void on_answer(void *user, const struct answer *answer)
{
    struct open_question *question = user;

    question->reply(question, answer->message, answer->len);
    open_question_free(question);
}

void open_question_resolve(struct open_question *question, struct open_questions *open,
                           struct listener *listener, struct resolver *resolver,
                           const struct address *from, bool authenticated)
{
    const struct networks *allow = &listener->config->allow;
    struct query query = client_query_to_query(&question->client);

    LIST_INSERT_HEAD(open, question, link);
    listener->requests++;
    if (!authenticated && !networks_contain(allow->items, allow->count, from))
        question->client.refusal = DOC_DNS_REFUSED;
    if (question->client.refusal != DOC_DNS_NOERROR) {
        listener->refused++;
        on_answer(question, &(struct answer){ 0 });
        return;
    }
    query_set_client(&query, from);
    query.for_device = true;
    query.on_answer = on_answer;
    query.user = question;
    resolver_ask(resolver, &query, &question->lookup);
}

static size_t write_padded(const struct open_question *question, const uint8_t *answer, size_t len,
                           uint8_t *out, size_t room)
{
    len = client_query_reply(&question->client, answer, len, out,
                             room > REPLY_CAP_MIN ? room : REPLY_CAP_MIN);
    return question->padded ? edns_pad(out, len, room, EDNS_RESPONSE_BLOCK) : len;
}

size_t open_question_write_truncated(const struct open_question *question, uint8_t *out,
                                     size_t room)
{
    size_t len = write_padded(question, NULL, 0, out, room);

    doc_store_u16(out + FLAGS_POS, doc_load_u16(out + FLAGS_POS) | DOC_DNS_TC);
    return len;
}

size_t open_question_write_reply(const struct open_question *question, const uint8_t *answer,
                                 size_t len, uint8_t *out, size_t room)
{
    if (answer && len + (question->client.has_edns ? OPT_LEN : 0) > room)
        return open_question_write_truncated(question, out, room);
    return write_padded(question, answer, len, out, room);
}
