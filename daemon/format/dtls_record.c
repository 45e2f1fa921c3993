#include "daemon/format/dtls_record.h"

bool dtls_record_next(struct doc_reader *datagram, struct dtls_record *record)
{
    doc_reader_u8(datagram); /* the type */
    record->version = doc_reader_u16(datagram);
    record->epoch = doc_reader_u16(datagram);
    record->number_high = doc_reader_u16(datagram);
    record->number_pos = datagram->pos;
    record->number = doc_reader_u32(datagram);
    record->len = doc_reader_u16(datagram);
    return doc_reader_take(datagram, record->len) != NULL;
}
