#include "daemon/gateway/resource.h"

#include "daemon/gateway/observers.h"
#include "daemon/gateway/retries.h"
#include "src/server/links.h"

enum { LINKS_MAX_AGE_S = 3600, DIAGNOSTIC_MAX = 96 };

_Static_assert((int)URI_MAX <= (int)DOC_REQUEST_PATH_MAX, "the core must take any path");

bool resource_is_discovery(const struct doc_request *request)
{
    return doc_request_has_path(request, DOC_LINKS_PATH);
}

static void serve_links(struct call *call, const struct doc_request *request)
{
    uint8_t text[DOC_LINKS_MAX];
    struct doc_writer w = { .buf = text, .cap = sizeof text };

    doc_links_write(request, call->gateway->listener.config->uri.path, &w);

    struct doc_representation links = { text, w.len, DOC_FORMAT_LINK, LINKS_MAX_AGE_S, { 0 } };

    doc_representation_tag(&links);

    struct doc_response response = doc_response_select(&call->selection, &links);

    call_respond(call, &response);
}

static struct doc_representation represent(const struct call *call, const struct answer *answer,
                                           enum ttl_form form)
{
    return question_represent(&call->question, answer, &call->lookup,
                              call->gateway->listener.config->ttl_mode, form);
}

/* One type keeps its records' own TTLs, until that costs its client a revalidation. */
static struct doc_representation choose_content(const struct call *call,
                                                const struct answer *answer)
{
    if (call->observe || call->question.types.asked.count > 1)
        return represent(call, answer, TTLS_LEVEL);

    struct doc_representation own = represent(call, answer, TTLS_OWN);

    if (call->selection.etag_count == 0 || doc_selection_holds(&call->selection, &own))
        return own;
    return represent(call, answer, TTLS_LEVEL);
}

/* answer is NULL for a question that is refused. */
static void on_answer(void *user, const struct answer *answer)
{
    struct call *call = user;
    struct gateway *gateway = call->gateway;
    struct doc_representation content = choose_content(call, answer);
    struct doc_response response = doc_response_select(&call->selection, &content);

    retries_forget(call);
    if (answer && answer->from.failure == FAILURE_BLOCKED) {
        gateway->listener.refused++;
        account_note_refusal(call->client.account);
    }
    if (call->observe && answer)
        observers_add(call, &content, &response);
    if (response.block2.more && call_may_send(call, &response))
        transfers_begin_download(transfers_of(gateway, &call->client), &call->transfer, &content,
                                 &response.block2);
    call_respond(call, &response);
}

/* False if no one download is known that the block belongs to. */
static bool continue_download(struct call *call)
{
    struct transfers *transfers = transfers_of(call->gateway, &call->client);
    struct transfer *transfer =
        transfers_find_download(transfers, &call->transfer, &call->selection.block2);

    if (!transfer)
        return false;

    struct doc_representation content = transfer_content(transfer);
    struct doc_response response = doc_response_select(&call->selection, &content);

    if (response.has_block2)
        transfers_advance(transfers, transfer, &response.block2);
    call_respond(call, &response);
    return true;
}

static void resolve(struct call *call)
{
    struct query query = question_to_query(&call->question, call->client.id);

    query.listener = &call->gateway->listener.config;
    query.device = account_name(call->client.account);
    query.on_answer = on_answer;
    query.user = call;
    question_ask(&call->question, call->gateway, &call->client, &query, &call->lookup);
}

static void on_hold_over(void *user)
{
    struct call *call = user;

    rate_hold_end(&call->rate_hold);
    if (call->rate_hold.verdict == RATE_DELAY) {
        resolve(call);
    } else {
        retries_forget(call);
        call_refuse_for_rate(call, &call->rate_hold);
    }
}

/* A client that declares its retries knows how to wait, so nothing is gained by stalling it. */
static void resolve_in_turn(struct call *call)
{
    const struct client *client = &call->client;
    enum rate_verdict verdict = rate_limit_check(&call->rate_hold, &call->gateway->listener,
                                                 client->group ? NULL : client->account,
                                                 &client->peer.udp.remote, on_hold_over, call);

    if (verdict == RATE_PASS)
        resolve(call);
    else if (verdict == RATE_REFUSE && !call->retry.is_declared &&
             client->header.type == DOC_COAP_NON)
        call_finish(call, NULL, 0); /* a flood: only silence slows it down */
    else if (verdict == RATE_REFUSE || (verdict == RATE_STALL && call->retry.is_declared))
        on_hold_over(call);
}

static void ask(struct call *call)
{
    if (call->question.dns.refusal != DOC_DNS_NOERROR) {
        on_answer(call, NULL);
        return;
    }
    if (retries_absorb(call))
        return;
    account_note_query(call->client.account);
    call_postpone(call);
    resolve_in_turn(call);
}

static void serve_query(struct call *call, const struct doc_request *request, const uint8_t *body,
                        size_t len)
{
    uint16_t format = doc_request_query_format(request);
    uint16_t answer_format = doc_request_answer_format(request);
    bool is_first_block = request->block2.number == 0;
    bool may_observe = is_first_block && request->message.header.code != DOC_COAP_POST;
    struct error error;

    if (!question_read(&call->question, body, len, format, answer_format, &error)) {
        error.text[DIAGNOSTIC_MAX] = '\0';
        call_refuse(call, DOC_COAP_BAD_REQUEST, error.text);
        return;
    }
    transfer_key_set_question(&call->transfer, body, len, (uint32_t)format << 16 | answer_format);
    if (!is_first_block && continue_download(call))
        return;
    if (may_observe && request->observe == DOC_OBSERVE_CANCEL)
        observers_remove(call);
    call->observe = may_observe && request->observe == DOC_OBSERVE_REGISTER;
    /* Notifications are sent unasked, so not to an address that may be someone else's. */
    if (call->observe && !call->verified)
        call_challenge(call);
    else
        ask(call);
}

static void serve_get(struct call *call, const struct doc_request *request)
{
    uint8_t query[QUERY_MAX];
    struct doc_writer w = { .buf = query, .cap = sizeof query };
    uint8_t refusal = doc_request_get_query(request, &w);

    if (refusal)
        call_refuse(call, refusal, "Needs ?dns= in base64url");
    else
        serve_query(call, request, query, w.len);
}

static void serve_dns(struct call *call, struct doc_request *request)
{
    struct doc_response response;

    call->transfer = transfer_key_of(call->client.id, request);
    if (request->message.header.code == DOC_COAP_GET) {
        serve_get(call, request);
    } else if (doc_request_is_bare_follow_up(request)) {
        if (!continue_download(call))
            call_refuse(call, DOC_COAP_INCOMPLETE, NULL);
    } else if (transfers_upload(transfers_of(call->gateway, &call->client), &call->transfer,
                                request, &response)) {
        serve_query(call, request, request->message.payload, request->message.payload_len);
    } else {
        call_respond(call, &response);
    }
}

static bool declares_retry(const struct doc_request *request)
{
    struct doc_coap_option option;

    return doc_coap_find(&request->message, DOC_COAP_NO_RESPONSE, &option) && option.len == 0;
}

/* A request that fills its last frame has no room to show it, so the one before decides. */
static bool is_padded(const struct call *call, const struct doc_request *request)
{
    bool *padded_last = &call->gateway->padded_last[call->client.id % PADDING_SLOTS];
    struct doc_coap_option option;

    *padded_last = doc_coap_find(&request->message, DOC_COAP_PADDING, &option) ||
                   (*padded_last &&
                    doc_padding_slack(call->request_len + call->client.peer.record_overhead) == 0);
    return *padded_last;
}

void resource_serve(struct call *call, struct doc_request *request)
{
    bool is_dns = doc_request_has_path(request, call->gateway->listener.config->uri.path);
    uint8_t refusal = doc_request_check_options(request);

    if (!refusal && is_dns)
        refusal = doc_request_check_dns(request);
    else if (!refusal)
        refusal = resource_is_discovery(request) ? doc_links_check(request) : DOC_COAP_NOT_FOUND;
    call->selection = doc_selection_of(request);
    doc_selection_limit_blocks(&call->selection, call->gateway->listener.config->block_size);
    call->client.pads = is_padded(call, request);
    call->retry.is_declared = !call->client.group && declares_retry(request);
    if (refusal)
        call_refuse(call, refusal, NULL);
    else if (is_dns)
        serve_dns(call, request);
    else
        serve_links(call, request);
}
