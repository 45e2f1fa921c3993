#include "daemon/net/stream_client.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/wire/wire.h"

enum {
    READ_LEN = 4096,
    INPUT_MAX = STREAM_PREFIX_LEN + UINT16_MAX + READ_LEN,
    OUTPUT_MAX = 1 << 20,
};

static void end(struct stream_client *s, int cause)
{
    if (s->has_ended)
        return;
    s->has_ended = true;
    watch_fini(&s->watch);
    s->events->ended(s, cause);
}

/* After a call that moved no bytes. Returns what the socket has to become for it to go on. */
static uint32_t wait_or_end(struct stream_client *s, ssize_t result, uint32_t plain_interest)
{
    int cause = errno, kind = s->ssl ? SSL_get_error(s->ssl, (int)result) : SSL_ERROR_SYSCALL;

    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return kind == SSL_ERROR_WANT_READ ? EPOLLIN : EPOLLOUT;
    if (!s->ssl && result < 0 && (cause == EAGAIN || cause == EINTR))
        return plain_interest;
    end(s, kind == SSL_ERROR_SSL ? EPROTO : kind == SSL_ERROR_SYSCALL && result < 0 ? cause : 0);
    return 0;
}

static uint32_t write_output(struct stream_client *s)
{
    struct buffer *out = &s->output;

    while (buffer_len(out) > 0 && !s->has_ended) {
        const uint8_t *bytes = out->bytes + out->start;
        ssize_t len = s->ssl ? SSL_write(s->ssl, bytes, (int)buffer_len(out))
                             : send(s->fd, bytes, buffer_len(out), MSG_NOSIGNAL);

        if (len <= 0)
            return wait_or_end(s, len, EPOLLOUT);
        out->start += (size_t)len;
    }
    return 0;
}

static void use_input(struct stream_client *s)
{
    struct buffer *in = &s->input;

    for (size_t used = 1; used > 0 && buffer_len(in) > 0; in->start += used)
        used = s->events->receive(s, in->bytes + in->start, buffer_len(in));
}

/* The socket tells of what it still has, so only what OpenSSL holds must be read to its end. */
static uint32_t read_input(struct stream_client *s)
{
    struct buffer *in = &s->input;

    do {
        if (!buffer_reserve(in, READ_LEN, INPUT_MAX)) {
            end(s, ENOMEM);
            return 0;
        }
        uint8_t *free_part = in->bytes + in->end;
        ssize_t len =
            s->ssl ? SSL_read(s->ssl, free_part, READ_LEN) : recv(s->fd, free_part, READ_LEN, 0);

        if (len <= 0)
            return wait_or_end(s, len, EPOLLIN);
        in->end += (size_t)len;
        use_input(s);
    } while (s->ssl && SSL_has_pending(s->ssl));
    return 0;
}

static uint32_t continue_opening(struct stream_client *s)
{
    int cause = 0, result = 1;

    if (!s->is_connected)
        (void)getsockopt(s->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
    if (cause != 0) {
        end(s, cause);
        return 0;
    }
    s->is_connected = true;
    if (s->ssl && (result = SSL_do_handshake(s->ssl)) != 1)
        return wait_or_end(s, result, 0);
    s->is_open = true;
    if (s->events->opened)
        s->events->opened(s);
    return 0;
}

static void on_ready(void *user, uint32_t events)
{
    struct stream_client *s = user;
    uint32_t interest = EPOLLIN;
    bool was_open = s->is_open;

    /* OpenSSL takes an error that others left in its queue for one of this connection's. */
    if (s->ssl)
        ERR_clear_error();
    errno = 0;
    if (!was_open)
        interest |= continue_opening(s);
    if (s->is_open && (was_open ? events & ~(uint32_t)EPOLLOUT : s->ssl && SSL_has_pending(s->ssl)))
        interest |= read_input(s);
    if (s->is_open)
        interest |= write_output(s);
    if (!s->has_ended && interest != s->interest)
        watch_set(&s->watch, s->interest = interest);
}

static void on_flush(void *user)
{
    struct stream_client *s = user;

    if (s->is_open && !s->has_ended && buffer_len(&s->output) > 0)
        on_ready(s, EPOLLOUT);
}

bool stream_client_open(struct stream_client *s, int fd, SSL *ssl,
                        const struct stream_client_events *events)
{
    *s = (struct stream_client){ events, fd, ssl, .interest = EPOLLOUT };
    if (ssl) {
        SSL_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
        SSL_set_read_ahead(ssl, 1);
    }
    return timer_init(&s->flush, on_flush, s) &&
           watch_init(&s->watch, fd, s->interest, on_ready, s);
}

void stream_client_close(struct stream_client *s)
{
    if (!s->events)
        return;
    watch_fini(&s->watch);
    timer_fini(&s->flush);
    SSL_free(s->ssl);
    close(s->fd);
    free(s->input.bytes);
    free(s->output.bytes);
    *s = (struct stream_client){ 0 };
}

bool stream_client_write(struct stream_client *s, const void *bytes, size_t len)
{
    if (!buffer_reserve(&s->output, len, OUTPUT_MAX))
        return false;
    memcpy(s->output.bytes + s->output.end, bytes, len);
    s->output.end += len;
    if (!timer_is_set(&s->flush))
        timer_after(&s->flush, 0);
    return true;
}

bool stream_client_write_message(struct stream_client *s, const uint8_t *message, size_t len)
{
    uint8_t prefix[STREAM_PREFIX_LEN];

    doc_store_u16(prefix, (uint16_t)len);
    return buffer_reserve(&s->output, sizeof prefix + len, OUTPUT_MAX) &&
           stream_client_write(s, prefix, sizeof prefix) && stream_client_write(s, message, len);
}

size_t stream_message_len(const uint8_t *bytes, size_t len)
{
    size_t whole = len >= STREAM_PREFIX_LEN ? STREAM_PREFIX_LEN + (size_t)doc_load_u16(bytes) : 0;

    return whole <= len ? whole : 0;
}
