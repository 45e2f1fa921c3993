#include <string.h>

#include "src/edhoc/encoding.h"

const char *doc_edhoc_result_text(enum doc_edhoc_result result)
{
    switch (result) {
    case DOC_EDHOC_OK:
        return "success";
    case DOC_EDHOC_MALFORMED:
        return "malformed message";
    case DOC_EDHOC_WRONG_METHOD:
        return "only method 3 is supported";
    case DOC_EDHOC_WRONG_SUITE:
        return "only cipher suite 2 is supported";
    case DOC_EDHOC_CRITICAL_EAD:
        return "unknown critical EAD item";
    case DOC_EDHOC_EQUAL_IDS:
        return "equal connection IDs";
    case DOC_EDHOC_NOT_BY_KID:
        return "credential not named by key ID";
    case DOC_EDHOC_UNKNOWN_KEY:
        return "unknown key ID";
    case DOC_EDHOC_FORGED:
        return "wrong key or changed message";
    case DOC_EDHOC_OUT_OF_TURN:
        return "no handshake awaits this message";
    default:
        return "internal error";
    }
}

/* Never code 3: it invites another way to name the credential, and RFC 9668 asks for code 1. */
void doc_edhoc_put_error(struct doc_writer *out, enum doc_edhoc_result result)
{
    const char *text = doc_edhoc_result_text(result);

    if (result == DOC_EDHOC_WRONG_SUITE) {
        doc_cbor_put_head(out, DOC_CBOR_UINT, DOC_EDHOC_ERROR_SUITE);
        doc_cbor_put_head(out, DOC_CBOR_UINT, DOC_EDHOC_SUITE);
    } else {
        doc_cbor_put_head(out, DOC_CBOR_UINT, DOC_EDHOC_ERROR_TEXT);
        doc_cbor_put_string(out, DOC_CBOR_TEXT, text, strlen(text));
    }
}

bool doc_edhoc_read_error(struct doc_span message, struct doc_edhoc_error *error)
{
    struct doc_reader r = { message.bytes, message.len, 0, false };

    *error = (struct doc_edhoc_error){ .code = doc_edhoc_read_int(&r) };
    if (r.pos == r.len)
        return false;
    if (error->code == DOC_EDHOC_ERROR_TEXT)
        error->text = doc_edhoc_read_string(&r, DOC_CBOR_TEXT);
    return !r.failed;
}
