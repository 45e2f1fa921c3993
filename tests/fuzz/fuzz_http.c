/* A request to the http:// listener, in two parts. It gets one well-formed response at most. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tests/fuzz/fake.h"

enum { REQUEST_MAX = 8192 };

static size_t writes, announced_len;

static void on_written(struct piece bytes)
{
    static const char length[] = "\r\nContent-Length: ";
    char head[512] = "";

    CHECK(++writes <= 2);
    if (writes == 2) {
        CHECK(bytes.len == announced_len || bytes.len == 0);
        for (size_t i = 0; i < bytes.len; i++)
            CHECK(bytes.bytes[i] == '\n' || (bytes.bytes[i] >= ' ' && bytes.bytes[i] <= '~'));
        return;
    }
    CHECK(bytes.len < sizeof head);
    memcpy(head, bytes.bytes, bytes.len);
    CHECK(strncmp(head, "HTTP/1.1 ", 9) == 0 && strstr(head, "\r\n\r\n") == head + bytes.len - 4);
    CHECK(strstr(head, length));
    announced_len = strtoul(strstr(head, length) + strlen(length), NULL, 10);
}

/* The input is a byte for where the parts meet, one for how it ends, an answer, and the request. */
static void run(struct doc_reader *input)
{
    size_t first_len = doc_reader_u8(input);
    bool hangs_up = doc_reader_u8(input) % 2;
    struct piece script = take_piece(input);
    struct piece request = take_rest(input);
    struct service *service = service_start_with("URI=http://192.0.2.8\nAllow=192.0.2.0/31\n");
    const struct listen_config *config = resolver_get_config(service->resolver)->listeners;
    struct error error;
    struct listener *listener = http_listener_new(service, config, &error);

    CHECK(listener);
    writes = 0;
    on_stream_written = on_written;
    stream_connect(false);
    if (request.len > REQUEST_MAX)
        request.len = REQUEST_MAX;

    size_t taken = stream_deliver(piece_of(request.bytes, MIN(first_len, request.len)));

    taken += stream_deliver(piece_of(request.bytes + taken, request.len - taken));
    if (!hangs_up) {
        if (script.len > 0 && upstream_oldest_query().len > 0)
            upstream_answer_from(&(struct doc_reader){ .buf = script.bytes, .len = script.len });
        clock_advance(60000);
        CHECK(!stream_is_held() && writes == (taken > 0 ? 2 : 0));
    }
    listener->ops->free(listener);
    service_stop();
}

static void make_seeds(void)
{
    static const char *const requests[] = {
        "GET /metrics HTTP/1.1\r\nHost: docd\r\nAccept: text/plain\r\n\r\n",
        "GET /healthz?verbose HTTP/1.0\n\n",
        "\r\nHEAD http://docd:80/healthz HTTP/1.1\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\nx",
    };

    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        doc_writer_u16(&seed, 0x0900);
        seed_piece((const uint8_t[]){ ANSWER_MADE, 1, 1, 1 }, 4);
        seed_text(requests[i]);
        seed_save();
    }
}

FUZZ_TARGET(http, run, make_seeds)
