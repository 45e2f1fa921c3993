/* The headers of the records in a DTLS 1.2 datagram (RFC 6347 section 4.1). */
#ifndef DOCD_FORMAT_DTLS_RECORD_H
#define DOCD_FORMAT_DTLS_RECORD_H

#include "src/wire/wire.h"

struct dtls_record {
    uint16_t version, epoch, number_high;
    uint32_t number;   /* its low 32 bits */
    size_t number_pos; /* of those, in the datagram */
    size_t len;        /* of what follows the header */
};

/* False unless a whole record is left. */
bool dtls_record_next(struct doc_reader *datagram, struct dtls_record *record);

#endif
