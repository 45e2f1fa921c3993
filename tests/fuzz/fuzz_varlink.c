/* Calls on the varlink socket. Each gets one final reply of valid JSON, unless it asks for none. */
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/text/json.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"

enum { DEPTH_MAX = 32, CALLS_MAX = 8 };

static size_t final_replies;

static void on_written(struct piece bytes)
{
    CHECK(bytes.len > 0 && strnlen((const char *)bytes.bytes, bytes.len) == bytes.len - 1);
    json_object *reply = json_parse_object((const char *)bytes.bytes, DEPTH_MAX);

    CHECK(reply);
    final_replies += !json_get_bool(reply, "continues");
    json_object_put(reply);
}

static void make_call(struct piece call, struct doc_reader *answers)
{
    json_object *message = json_parse_object((const char *)call.bytes, DEPTH_MAX);
    bool is_oneway = json_get_bool(message, "oneway");
    bool is_endless = json_text_is(message, "method", "io.docd.Monitor");

    json_object_put(message);
    final_replies = 0;
    if (stream_deliver(call) == 0)
        return;
    clock_advance(1);
    while (has_input(answers) && upstream_oldest_query().len > 0)
        upstream_answer_from(answers);
    clock_advance(60000);
    CHECK(final_replies <= 1);
    CHECK(is_endless || (!stream_is_held() && (is_oneway || final_replies == 1)));
}

/* The input is a byte for the user, a piece with the upstream's answers, and the calls. */
static void run(struct doc_reader *input)
{
    bool privileged = doc_reader_u8(input) % 2;
    struct piece script = take_piece(input);
    struct doc_reader answers = { script.bytes, script.len, 0, false };
    struct piece calls = take_rest(input);
    struct error error;
    struct service *service = service_start_with(COAP_LISTENER "[Link]\nName=eth*\n");
    struct listener *listener = varlink_listener_new(service, NULL, &error);

    CHECK(listener);
    on_stream_written = on_written;
    stream_connect(privileged);
    for (size_t i = 0, pos = 0; i < CALLS_MAX; i++) {
        size_t len = strnlen((const char *)calls.bytes + pos, calls.len - pos) + 1;

        if (len > calls.len - pos)
            break;
        make_call(piece_of(calls.bytes + pos, len), &answers);
        log_set_level(LOG_EMERG);
        pos += len;
    }
    listener->ops->free(listener);
    service_stop();
}

static void seed_call(const char *call)
{
    seed_text("{\"method\":\"");
    for (; *call; call++)
        doc_writer_u8(&seed, *call == '\'' ? '"' : (uint8_t)*call);
    doc_writer_bytes(&seed, "}", 2);
}

static void make_seeds(void)
{
    static const char *const calls[SAMPLE_COUNT] = {
        "org.varlink.service.GetInterfaceDescription','parameters':{'interface':'io.docd'}",
        "io.systemd.Resolve.ResolveHostname','parameters':{'name':'www.example.org','family':2}",
        "io.systemd.Resolve.ResolveHostname','parameters':{'name':'www','flags':0,'ifindex':0}",
        "io.systemd.Resolve.ResolveAddress','parameters':{'family':2,'address':[192,0,2,1]}",
        "io.systemd.Resolve.ResolveRecord','parameters':{'name':'www.example.org','type':15}",
        "io.docd.Query','parameters':{'name':'www.example.org','type':'TXT'}",
        "io.systemd.Resolve.ResolveRecord','parameters':{'name':'www.example.org','type':33}",
        "io.docd.Query','more':true,'parameters':{'name':'www.example.org','type':'SVCB'}",
        "io.docd.SetLogLevel','parameters':{'level':'err'}",
        "io.docd.Monitor','more':true",
        "io.docd.Reload','oneway':true",
        "io.docd.FlushCaches'",
    };
    static const char *const afterwards[] = { "io.docd.GetStatus'",
                                              "io.docd.GetStatistics'",
                                              "io.docd.DumpCache','parameters':{'cursor':0}",
                                              "org.varlink.service.GetInfo'",
                                              "io.docd.CheckHealth'",
                                              "io.docd.ListDevices'" };

    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        doc_writer_u16(&seed, 0x100);
        upstream_seed_sample(i);
        seed.buf[1] = (uint8_t)(seed.len - 2);
        seed_call(calls[i]);
        seed_call(afterwards[i % COUNT_OF(afterwards)]);
        seed_save();
    }
    doc_writer_u16(&seed, 0x100);
    seed_call("io.docd.SetLink','parameters':{'interface':'eth0','program':'a','metric':1,"
              "'servers':['10.0.0.1'],'domains':['lan','~com']}");
    seed_call("io.docd.SetLinkUnprotected','parameters':{'interface':'eth0','seconds':90}");
    seed_call("io.docd.GetLinks'");
    seed_call("io.docd.RevertLink','parameters':{'interface':'eth0'}");
    seed_save();
}

FUZZ_TARGET(varlink, run, make_seeds)
