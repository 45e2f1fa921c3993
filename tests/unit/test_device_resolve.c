/* doc_resolve, the device's call that waits. */
#include "tests/unit/support/device.h"

#include <string.h>

static struct device device;
static struct bytes response;
static unsigned sent, to_lose;

static uint64_t read_clock(void *user)
{
    (void)user;
    return device.now_ms;
}

static void send_datagram(void *user, const uint8_t *datagram, size_t len)
{
    struct device_request request;

    (void)user;
    if (++sent <= to_lose)
        return;
    memcpy(request.opened.data, datagram, len);
    assert_int_equal(doc_coap_parse(&request.outer, request.opened.data, len), DOC_OK);
    request.inner = request.outer;
    response = device_respond(&device, &request, (struct device_reply){ 0 });
}

static size_t receive_datagram(void *user, uint32_t wait_ms, uint8_t **datagram)
{
    size_t len = response.len;

    (void)user;
    *datagram = response.data;
    response.len = 0;
    device.now_ms += len > 0 ? 0 : wait_ms;
    return len;
}

static enum doc_status resolve(const char *name, unsigned lost)
{
    static const struct doc_link link = { read_clock, send_datagram, receive_datagram, NULL };

    device_set_up(&device);
    device.config.key = NULL;
    device.config.without_oscore = true;
    device_boot(&device);
    device.now_ms = sent = 0;
    to_lose = lost;
    return doc_resolve(&device.client, &link, name, DOC_TYPE_A, device.buffer, sizeof device.buffer,
                       &device.answer);
}

static void it_repeats_until_it_is_answered(void **state)
{
    uint8_t address[4];

    (void)state;
    assert_int_equal(resolve("example.org", 2), DOC_OK);
    assert_int_equal(sent, 3);
    assert_int_equal(doc_answer_next(&device.answer, address, sizeof address, NULL), DOC_OK);
    assert_bytes(address, sizeof address, from_hex("c0000201"));
}

static void it_gives_up_at_the_timeout(void **state)
{
    (void)state;
    assert_int_equal(resolve("example.org", 100), DOC_TIMEOUT);
    assert_int_equal(device.now_ms, 60000);
}

static void a_bad_name_sends_nothing(void **state)
{
    (void)state;
    assert_int_equal(resolve("a..b", 0), DOC_INVALID);
    assert_int_equal(sent, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_repeats_until_it_is_answered),
        cmocka_unit_test(it_gives_up_at_the_timeout),
        cmocka_unit_test(a_bad_name_sends_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
