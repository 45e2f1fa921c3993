/* What went wrong in an exchange, for `docctl status` and the log. */
#include <string.h>

#include "daemon/upstream/doc/doc.h"

enum { QUOTE_MAX = 96 };

static const struct {
    uint8_t code;
    const char *meaning, *unprotected_meaning;
} codes[] = {
    { DOC_COAP_BAD_REQUEST, "Bad Request", "it could not decrypt the request; do the keys match?" },
    { DOC_COAP_UNAUTHORIZED, "Unauthorized: it wants other protection",
      "it does not know this key, or took the request for a replay" },
    { DOC_COAP_BAD_OPTION, "Bad Option", "it does not speak OSCORE" },
    { DOC_COAP_FORBIDDEN, "Forbidden", NULL },
    { DOC_COAP_NOT_FOUND, "Not Found: check the path of the URI", NULL },
    { DOC_COAP_METHOD_NOT_ALLOWED, "Method Not Allowed: try another Method=", NULL },
    { DOC_COAP_NOT_ACCEPTABLE, "Not Acceptable", NULL },
    { DOC_COAP_INCOMPLETE, "Request Entity Incomplete", NULL },
    { DOC_COAP_TOO_LARGE, "Request Entity Too Large: try a smaller BlockSize=", NULL },
    { DOC_COAP_UNSUPPORTED_FORMAT, "Unsupported Content-Format", NULL },
    { DOC_COAP_INTERNAL_ERROR, "Internal Server Error", NULL },
    { DOC_COAP_BAD_GATEWAY, "Bad Gateway", NULL },
    { DOC_COAP_UNAVAILABLE, "Service Unavailable", NULL },
    { DOC_COAP_GATEWAY_TIMEOUT, "Gateway Timeout", NULL },
    { DOC_COAP_PROXYING_NOT_SUPPORTED, "Proxying Not Supported", NULL },
    { DOC_COAP_HOP_LIMIT_REACHED, "Hop Limit Reached", NULL },
};

static const char *meaning_of(uint8_t code, bool unprotected)
{
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].code == code)
            return unprotected && codes[i].unprotected_meaning ? codes[i].unprotected_meaning
                                                               : codes[i].meaning;
    return "not usable";
}

static const char *explain_status(enum doc_status status)
{
    switch (status) {
    case DOC_FORGED:
        return "ignored an answer that failed OSCORE's check";
    case DOC_MALFORMED:
        return "the server's answer is malformed";
    case DOC_MISMATCH:
        return "the server's answer is not for the question asked, or changes while it is fetched";
    case DOC_NO_SPACE:
        return "the message is too large";
    case DOC_KEY_EXHAUSTED:
        return "the OSCORE key has used up its sequence numbers: make a new one";
    default:
        return "encryption failed";
    }
}

void doc_explain(enum doc_status status, uint8_t code, struct error *why)
{
    if (status == DOC_REFUSED)
        fail(why, "the server answered %d.%02d (%s)", DOC_COAP_CLASS(code), DOC_COAP_DETAIL(code),
             meaning_of(code, false));
    else if (status == DOC_UNPROTECTED)
        fail(why, "ignored an unprotected %d.%02d from the server (%s)", DOC_COAP_CLASS(code),
             DOC_COAP_DETAIL(code), meaning_of(code, true));
    else
        fail(why, "%s", explain_status(status));
}

bool doc_is_network_refused(const struct doc_coap_message *response)
{
    static const char diagnostic[] = "Network not allowed";

    return response->header.code == DOC_COAP_UNAUTHORIZED &&
           response->payload_len == strlen(diagnostic) &&
           memcmp(response->payload, diagnostic, response->payload_len) == 0;
}

void doc_explain_message_2(enum doc_edhoc_result result, struct error *why)
{
    if (result == DOC_EDHOC_FAILED)
        fail(why, "EDHOC: %s", doc_edhoc_result_text(result));
    else
        fail(why,
             "EDHOC: refused message_2 (%s): the gateway's key is not the one in our key file, "
             "or the handshake was changed on the way",
             doc_edhoc_result_text(result));
}

/* An unprotected error in the server's own words, or by its code. */
static void quote_error(const struct doc_coap_message *response, char out[QUOTE_MAX])
{
    struct doc_span text = { response->payload, response->payload_len };
    uint8_t code = response->header.code;
    struct doc_edhoc_error error;

    if (text.len > 0 && doc_edhoc_read_error(text, &error) &&
        error.code <= DOC_EDHOC_ERROR_CREDENTIAL) {
        if (error.code != DOC_EDHOC_ERROR_TEXT) {
            text_format(out, QUOTE_MAX, "%s",
                        doc_edhoc_result_text(error.code == DOC_EDHOC_ERROR_SUITE
                                                  ? DOC_EDHOC_WRONG_SUITE
                                                  : DOC_EDHOC_UNKNOWN_KEY));
            return;
        }
        text = error.text;
    }
    if (text.len > 0)
        text_escape(out, QUOTE_MAX, text.bytes, text.len);
    else
        text_format(out, QUOTE_MAX, "%d.%02d", DOC_COAP_CLASS(code), DOC_COAP_DETAIL(code));
}

void doc_explain_handshake_error(unsigned message, const struct doc_coap_message *response,
                                 struct error *why)
{
    uint8_t code = response->header.code;
    const char *hint = "";
    char quote[QUOTE_MAX];

    if (DOC_COAP_CLASS(code) != 4) {
        doc_explain(DOC_UNPROTECTED, code, why);
        return;
    }
    if (message == 3)
        hint = ": it does not know this device, or the handshake was changed on the way";
    else if (code != DOC_COAP_BAD_REQUEST)
        hint = ": check EDHOC= and Allow= there";
    quote_error(response, quote);
    fail(why, "EDHOC: the gateway refused message_%u (%s)%s", message, quote, hint);
}

void doc_explain_for_group(enum doc_status status, const struct doc_coap_message *response,
                           struct error *why)
{
    char quote[QUOTE_MAX];

    if (status == DOC_FORGED) {
        fail(why, "ignored an answer that the group's gateway did not sign for this question");
    } else if (response->header.code == DOC_COAP_UNAUTHORIZED) {
        quote_error(response, quote);
        fail(why, "ignored an unprotected 4.01 from the server (%s): check Group= and Allow= there",
             quote);
    } else {
        doc_explain(status, response->header.code, why);
    }
}
