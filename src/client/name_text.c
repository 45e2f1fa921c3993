/* Names in record data, as the strings that a lookup takes. */
#include <doc/doc.h>

#include "src/dns/name.h"

enum doc_status doc_name_to_text(char *text, size_t cap, const void *name, size_t len)
{
    struct doc_reader r = { name, len, 0, false };
    struct doc_writer w = { (uint8_t *)text, cap, 0, false };
    size_t name_len = doc_dns_name_read(&r, NULL);
    bool is_name = name_len > 0 && name_len == r.pos; /* and not a compressed one */

    if (is_name)
        doc_dns_name_write_text(&w, name);
    if (is_name && !w.failed)
        return DOC_OK;
    if (cap > 0)
        text[0] = '\0';
    return is_name ? DOC_NO_SPACE : DOC_MALFORMED;
}
