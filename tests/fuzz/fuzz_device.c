/* The device client with EDHOC, on a path to the gateway. path.h has the checks. */
#include <string.h>

#include "daemon/base/loop.h"
#include "tests/fuzz/keys.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/path.h"

/* The first byte has the settings. */
enum { WITH_CBOR = 1, WITH_CACHE = 2, WITH_BLOCKS = 4 };

static struct device {
    struct doc_config config;
    struct doc_edhoc_key key;
    struct doc_edhoc_state edhoc;
    struct doc_client client;
    struct doc_lookup lookups[LOOKUP_COUNT];
    char letters[LOOKUP_COUNT]; /* of the names; 0 unless the lookup is open */
    struct timer deadline;
} device;

static bool fill_random(void *user, uint8_t *out, size_t len)
{
    (void)user;
    random_bytes(out, len);
    return true;
}

static void check_result(size_t index)
{
    struct outcome outcome = { .letter = device.letters[index] };
    struct doc_writer w = message_writer();
    struct doc_answer answer;
    struct doc_record record;

    if (doc_lookup_result(&device.lookups[index], &answer) == DOC_AGAIN)
        return;
    device.letters[index] = 0;
    while (doc_answer_next(&answer, w.buf, w.cap, &record) == DOC_OK)
        outcome_add_record(&outcome, w.buf, record.len, record.ttl);
    outcome_finish(&outcome);
}

static void check_results(void)
{
    for (size_t i = 0; i < LOOKUP_COUNT; i++)
        if (device.letters[i])
            check_result(i);
}

static void poll_client(void *user)
{
    const uint8_t *datagram;

    (void)user;
    for (size_t len; (len = doc_client_poll(&device.client, now_ms(), &datagram)) > 0;)
        path_send(0, piece_of(datagram, len));
    CHECK(doc_client_deadline_ms(&device.client) > now_ms());
    timer_at(&device.deadline, doc_client_deadline_ms(&device.client));
    check_results();
}

static void start(size_t index, const char *name, uint8_t value)
{
    static const uint8_t zeros[1600];
    struct piece buffer = piece_of(zeros, sizeof zeros - (size_t)value * 24);

    doc_lookup_start(&device.client, &device.lookups[index], now_ms(), name, DOC_TYPE_A,
                     buffer.bytes, buffer.len);
    device.letters[index] = name[0];
    poll_client(NULL);
}

static void cancel(size_t index)
{
    doc_lookup_cancel(&device.client, &device.lookups[index]);
    device.letters[index] = 0;
    timer_after(&device.deadline, 0);
}

static void receive(size_t peer, struct piece datagram)
{
    (void)peer;
    doc_client_receive(&device.client, now_ms(), datagram.bytes, datagram.len);
    poll_client(NULL);
}

static void boot(uint8_t value)
{
    (void)value;
    memset(device.letters, 0, sizeof device.letters);
    CHECK(doc_client_init(&device.client, &device.config) == DOC_OK);
}

static bool is_waiting(void)
{
    return device.letters[0] || device.letters[1] || device.letters[2];
}

static struct doc_bytes credential_of(enum end end)
{
    const struct doc_span *ccs = &identity_of(end)->credential->ccs;

    return (struct doc_bytes){ ccs->bytes, ccs->len };
}

static void run(struct doc_reader *input)
{
    static const struct path_client client = { .is_coap = true,
                                               .has_key = true,
                                               .start = start,
                                               .cancel = cancel,
                                               .receive = receive,
                                               .upset = boot,
                                               .is_waiting = is_waiting };
    static const uint8_t zeros[400];
    uint8_t settings = doc_reader_u8(input);

    device = (struct device){
        .config = { .port.random = fill_random,
                    .cbor = settings & WITH_CBOR,
                    .block_size = settings & WITH_BLOCKS ? 16 : 0,
                    .cache = settings & WITH_CACHE ? piece_of(zeros, sizeof zeros).bytes : NULL,
                    .cache_size = sizeof zeros,
                    .edhoc_key = &device.key,
                    .edhoc_state = &device.edhoc },
        .key = { { identity_of(DEVICE)->secret, DOC_CURVE_LEN },
                 credential_of(DEVICE),
                 credential_of(GATEWAY) },
    };
    path_open(COAP_LISTENER);
    CHECK(timer_init(&device.deadline, poll_client, NULL));
    boot(0);
    path_run(&client, input);
    timer_fini(&device.deadline);
    path_close();
}

static void make_seeds(void)
{
    static const uint8_t settings[] = { 0, WITH_CBOR | WITH_CACHE, WITH_BLOCKS, WITH_CACHE };

    path_make_seeds(settings, COUNT_OF(settings), true);
}

FUZZ_TARGET(device, run, make_seeds)
