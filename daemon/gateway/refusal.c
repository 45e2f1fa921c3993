#include "daemon/gateway/refusal.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/gateway/call.h"

void respond_statelessly(struct gateway *gateway, const struct inbound *request,
                         struct doc_response response)
{
    const struct doc_coap_header *header = &request->message.header;
    uint8_t out[MESSAGE_MAX];
    size_t len = doc_response_write(&response, header, NULL, out, sizeof out);

    if (len > AMPLIFICATION_MAX * request->len) {
        response.payload_len = 0;
        len = doc_response_write(&response, header, NULL, out, sizeof out);
    }
    message_layer_refuse(gateway->messages, request, out, len);
}

/*
 * A stub cannot trust an unprotected error, and keeps trying. The words are most of the bytes of
 * each reply, and the device may be paying for them. A confirmable request is refused only once.
 */
static bool may_explain(struct gateway *gateway, const struct inbound *request)
{
    static const struct rate rate = { 3, 10 * 1000 * 1000 };
    uint64_t now = now_us();

    return request->message.header.type == DOC_COAP_CON ||
           rate_take(rate, rate_table_bucket(&gateway->diagnostics, peer_id(request->peer), now),
                     now);
}

void turn_away(struct gateway *gateway, const struct inbound *request, uint8_t code,
               const char *diagnostic)
{
    char address[ADDRESS_TEXT_MAX];
    bool is_brief = code == DOC_COAP_UNAUTHORIZED && !may_explain(gateway, request);

    gateway->listener.refused++;
    log_limited(LOG_INFO, "refused a CoAP request from %s: %s",
                address_format(&request->peer->udp.remote, address), diagnostic);
    respond_statelessly(gateway, request, doc_response_error(code, is_brief ? NULL : diagnostic));
}

void note_refusal(struct gateway *gateway, const struct inbound *request, const char *format, ...)
{
    struct listener *listener = &gateway->listener;
    char address[ADDRESS_TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(listener->last_error.text, sizeof listener->last_error.text, format, arguments);
    va_end(arguments);
    fail_within(&listener->last_error, "%s", address_format(&request->peer->udp.remote, address));
    listener->last_error_ms = now_ms();
    log_limited(LOG_NOTICE, "%s", listener->last_error.text);
}
