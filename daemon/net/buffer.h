/* The bytes of a stream that wait to be used or sent. */
#ifndef DOCD_NET_BUFFER_H
#define DOCD_NET_BUFFER_H

#include "daemon/base/base.h"

/* They are bytes[start..end). A zeroed one is empty; free `bytes` in the end. */
struct buffer {
    uint8_t *bytes;
    size_t start, end, cap;
};

static inline size_t buffer_len(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Makes room for len more bytes at the end, unless that makes more than max. */
bool buffer_reserve(struct buffer *buffer, size_t len, size_t max);

#endif
