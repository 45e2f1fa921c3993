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

void turn_away(struct gateway *gateway, const struct inbound *request, uint8_t code,
               const char *diagnostic)
{
    char address[ADDRESS_TEXT_MAX];

    gateway->listener.refused++;
    log_limited(LOG_INFO, "refused a CoAP request from %s: %s",
                address_format(&request->peer->udp.remote, address), diagnostic);
    respond_statelessly(gateway, request, doc_response_error(code, diagnostic));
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
