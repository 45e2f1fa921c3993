#include "daemon/gateway/forward.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/gateway/proxy/options.h"
#include "daemon/gateway/proxy/proxy.h"

enum { NO_FORMAT = UINT16_MAX };

/* Here a download keeps the request's body, to ask for each later block with. */
static void note_progress(struct call *call, const struct doc_coap_message *response)
{
    struct transfers *transfers = transfers_of(call->gateway, &call->client);
    struct doc_coap_block sent;

    if (doc_coap_find_block(response, DOC_COAP_BLOCK2, &sent) != DOC_OK)
        return;
    if (sent.number > 0) {
        struct transfer *transfer = transfers_find_download(transfers, &call->transfer, &sent);

        if (transfer)
            transfers_advance(transfers, transfer, &sent);
    } else if (sent.more && call->forwarded_body.body) {
        transfers_begin_download(transfers, &call->transfer, &call->forwarded_body, &sent);
    }
}

static void on_response(void *user, const struct doc_coap_message *response)
{
    struct call *call = user;
    const struct doc_coap_block *block1 = &call->selection.block1;
    struct doc_coap_header header = call->client.header;
    struct option_edits edits = { 0 };
    uint8_t out[MESSAGE_MAX];

    if (call->selection.has_block1 && DOC_COAP_CLASS(response->header.code) == 2)
        option_edits_set_uint(&edits, DOC_COAP_BLOCK1, block1->number << 4 | block1->szx);
    header.code = response->header.code;

    size_t len = option_edits_apply(&edits, &header, response, out, sizeof out);

    if (len == 0) {
        call_refuse(call, DOC_COAP_BAD_GATEWAY, "Response too large");
        return;
    }
    note_progress(call, response);
    call_finish(call, out, len);
}

static void forward(struct call *call, struct doc_coap_message request,
                    const struct doc_representation *body)
{
    struct option_edits edits = { 0 };
    uint8_t buf[MESSAGE_MAX];

    request.payload = (uint8_t *)body->body;
    request.payload_len = body->len;
    if (body->format != NO_FORMAT)
        option_edits_set_uint(&edits, DOC_COAP_CONTENT_FORMAT, body->format);
    option_edits_remove(&edits, DOC_COAP_BLOCK1);
    option_edits_remove(&edits, DOC_COAP_SIZE1);
    option_edits_remove(&edits, DOC_COAP_REQUEST_TAG);

    size_t len = option_edits_apply(&edits, &request.header, &request, buf, sizeof buf);

    if (len == 0 || doc_coap_parse(&request, buf, len) != DOC_OK) {
        call_refuse(call, DOC_COAP_TOO_LARGE, NULL);
        return;
    }
    call_postpone(call);
    proxy_forward(call->gateway->proxy, &request, on_response, call, &call->forward);
}

static void forward_follow_up(struct call *call, const struct doc_request *request)
{
    const struct transfer *transfer = transfers_find_download(
        transfers_of(call->gateway, &call->client), &call->transfer, &request->block2);

    if (!transfer) {
        call_refuse(call, DOC_COAP_INCOMPLETE, NULL);
        return;
    }

    struct doc_representation body = transfer_content(transfer);

    forward(call, request->message, &body);
}

static void forward_with_body(struct call *call, const struct doc_request *request)
{
    const struct doc_coap_message *m = &request->message;
    uint8_t *copy = malloc(m->payload_len + 1);

    if (!copy) {
        call_refuse(call, DOC_COAP_UNAVAILABLE, NULL);
        return;
    }
    if (m->payload_len > 0)
        memcpy(copy, m->payload, m->payload_len);
    call->forwarded_body = (struct doc_representation){
        .body = copy,
        .len = m->payload_len,
        .format = request->format < NO_FORMAT ? (uint16_t)request->format : NO_FORMAT,
    };
    transfer_key_set_question(&call->transfer, copy, m->payload_len, request->format);
    forward(call, *m, &call->forwarded_body);
}

void forward_serve(struct call *call, struct doc_request *request)
{
    struct doc_response response;

    call->selection = doc_selection_of(request);
    call->transfer = transfer_key_of(call->client.id, request);
    if (doc_request_is_bare_follow_up(request)) {
        forward_follow_up(call, request);
    } else if (transfers_upload(transfers_of(call->gateway, &call->client), &call->transfer,
                                request, &response)) {
        forward_with_body(call, request);
    } else {
        call_respond(call, &response);
    }
}
