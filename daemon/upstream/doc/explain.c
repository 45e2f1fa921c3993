/* What went wrong in an exchange, for `docctl status` and the log. */
#include "daemon/upstream/doc/doc.h"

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
