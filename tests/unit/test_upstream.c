/* What the resolver's own bounds and a real client keep other tests from reaching. */
#include "daemon/upstream/upstream.h"

#include <unistd.h>

#include "daemon/base/loop.h"
#include "src/coap/message.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/support.h"

enum { PATIENCE_US = 60 * 1000 * 1000, SLOW_CALLBACK_US = 20 * 1000 };

static const uint8_t question[] = "\0\0\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1";

static struct address server;
static int server_fd;
static uint64_t asked_us, replied_us;

static int set_up(void **state)
{
    struct error error;
    socklen_t len = sizeof server;

    server_fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    server = address_from_bytes((const uint8_t[]){ 127, 0, 0, 1 }, 4, 0);
    return scratch_enter(state) || !loop_init(&error) ||
           bind(server_fd, &server.sa, address_len(&server)) ||
           getsockname(server_fd, &server.sa, &len);
}

static int tear_down(void **state)
{
    close(server_fd);
    loop_fini();
    return scratch_leave(state);
}

static struct upstream *open_upstream(const char *scheme, const char *setting)
{
    char address[ADDRESS_TEXT_MAX], text[256];
    struct error error;

    text_format(text, sizeof text, "[Upstream]\nURI=%s://%s\n%s\n", scheme,
                address_format(&server, address), setting);
    scratch_write("k.psk", "one:00112233\n");
    scratch_write("c", text);
    struct config *config = config_load("c", &error);
    struct upstream *upstream = config ? upstream_new(&config->upstreams[0], &error) : NULL;

    if (!upstream)
        fail_msg("%s", error.text);
    config_unref(config);
    return upstream;
}

static void reply_slowly(void *user, const struct upstream_reply *reply)
{
    (void)user;
    (void)reply;
    replied_us = now_us();
    usleep((useconds_t)(replied_us - asked_us + SLOW_CALLBACK_US));
}

static struct upstream_request *ask(struct upstream *upstream)
{
    struct upstream_query query = { question, sizeof question - 1, .is_final = true,
                                    .on_reply = reply_slowly };
    struct error error;

    return upstream_start(upstream, &query, &error);
}

static void assert_takes(struct upstream *upstream, size_t count)
{
    static struct upstream_request *requests[4096];

    for (size_t i = 0; i < count; i++)
        assert_non_null(requests[i] = ask(upstream));
    assert_null(ask(upstream));
    upstream_cancel(requests[0]);
    assert_non_null(requests[0] = ask(upstream));
    for (size_t i = 0; i < count; i++)
        upstream_cancel(requests[i]);
    upstream_free(upstream);
}

static void open_requests_are_bounded(void **state)
{
    (void)state;
    assert_takes(open_upstream("dtls", "PSK=k.psk"), 4096);
    assert_takes(open_upstream("coap", "Unprotected=yes"), 4096);
}

/* With an error, which ends a lookup as well as an answer does. */
static void answer_a_request(void)
{
    uint8_t message[256];
    struct address client;
    socklen_t len = sizeof client;

    if (recvfrom(server_fd, message, sizeof message, 0, &client.sa, &len) <= 0)
        return;
    message[1] = DOC_COAP_BAD_REQUEST;
    assert_true(sendto(server_fd, message, 4 + (message[0] & 15U), 0, &client.sa, len) > 0);
}

/* Once its client has the answer, a device may well go to sleep. */
static void a_round_trip_ends_before_the_reply_is_passed_on(void **state)
{
    struct upstream *upstream = open_upstream("coap", "Unprotected=yes");

    (void)state;
    asked_us = now_us();
    assert_non_null(ask(upstream));
    while (!replied_us && now_us() < asked_us + PATIENCE_US) {
        assert_true(sd_event_run(loop_get(), 1000) >= 0);
        answer_a_request();
    }
    assert_true(replied_us);
    assert_in_range(upstream->rtt_ms, 1, (replied_us - asked_us) / 1000 + 1);
    upstream_free(upstream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_requests_are_bounded),
        cmocka_unit_test(a_round_trip_ends_before_the_reply_is_passed_on),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
