#include "daemon/net/buffer.h"

#include <stdlib.h>
#include <string.h>

enum { BUFFER_FIRST_CAP = 1024 };

bool buffer_reserve(struct buffer *buffer, size_t len, size_t max)
{
    size_t waiting = buffer_len(buffer);

    if (len > max - waiting)
        return false;
    if (buffer->start > 0 && (waiting == 0 || len > buffer->cap - buffer->end)) {
        memmove(buffer->bytes, buffer->bytes + buffer->start, waiting);
        buffer->start = 0;
        buffer->end = waiting;
    }
    if (len <= buffer->cap - buffer->end)
        return true;

    size_t wanted = 2 * waiting + len + BUFFER_FIRST_CAP;
    size_t cap = wanted < max ? wanted : max;
    uint8_t *bytes = realloc(buffer->bytes, cap);

    if (!bytes)
        return false;
    buffer->bytes = bytes;
    buffer->cap = cap;
    return true;
}
