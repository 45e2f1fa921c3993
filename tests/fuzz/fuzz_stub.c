/* The DoC upstream and its CoAP channel, on a path to the gateway. path.h has the checks. */
#include "daemon/upstream/transports.h"
#include "tests/fuzz/asker.h"

/* The first byte has the settings. */
enum { PLAIN, OSCORE, EDHOC, GROUP, MODE_COUNT };
enum { WITH_CBOR = 4, WITH_BLOCKS = 8, CONFIRMABLE = 16, WITH_GET = 32, WITH_POST = 64 };

static const struct upstream_config *configure(uint8_t settings)
{
    static const char *const modes[] = { "Unprotected=yes", "OSCORE=d.oscore", "EDHOC=d.edhoc",
                                         "Group=d.group" };
    bool is_group = settings % MODE_COUNT == GROUP, posts = (settings & WITH_POST) && !is_group;
    const char *method = settings & WITH_GET ? "Method=get\n" : "";
    const char *observe = is_group || posts ? "" : "Observe=a.example.org\n";
    char text[512];

    text_format(text, sizeof text, "[Upstream]\nURI=coap://192.0.2.9/{?dns}\n%s\n%s%s%s%s%s",
                modes[settings % MODE_COUNT], posts ? "Method=post\n" : method, observe,
                settings & WITH_CBOR ? "Format=cbor\n" : "",
                settings & WITH_BLOCKS ? "BlockSize=16\n" : "",
                settings & CONFIRMABLE ? "Confirmable=yes\n" : "");
    return &config_of(text)->upstreams[0];
}

static size_t newest_place[CLIENT_PEER_COUNT];

static void on_sent(size_t place, const struct address *to, struct piece datagram)
{
    (void)to;
    newest_place[place % CLIENT_PEER_COUNT] = place;
    path_send(place % CLIENT_PEER_COUNT, datagram);
}

static void receive(size_t peer, struct piece datagram)
{
    session_deliver(newest_place[peer], datagram);
}

static void run(struct doc_reader *input)
{
    uint8_t settings = doc_reader_u8(input);
    const struct upstream_config *config = configure(settings);
    struct path_client client = { .is_coap = true,
                                  .has_key = settings % MODE_COUNT != PLAIN,
                                  .receive = receive,
                                  .upset = session_upset };
    struct error error;

    sessions_reset();
    newest_place[0] = newest_place[1] = 0;
    on_session_sent = on_sent;
    path_open(COAP_LISTENER);
    ask_through(doc_upstream_new(config, &error), config, client, input);
}

static void make_seeds(void)
{
    static const uint8_t settings[] = {
        PLAIN,
        PLAIN | WITH_CBOR,
        PLAIN | WITH_GET | WITH_CBOR,
        PLAIN | WITH_BLOCKS | CONFIRMABLE,
        OSCORE | WITH_BLOCKS,
        OSCORE | WITH_POST | WITH_CBOR,
        EDHOC,
        EDHOC | CONFIRMABLE,
        GROUP,
    };
    /* A finding: after one very late answer, a session stalls. */
    static const uint8_t late_then_stalled[] = { EDHOC, 0,  0, 29, 29, 5,  15, 2,
                                                 29,    29, 5, 2,  29, 29, 29, 29 };

    path_make_seeds(settings, COUNT_OF(settings), true);
    doc_writer_bytes(&seed, late_then_stalled, sizeof late_then_stalled);
    seed_save();
}

FUZZ_TARGET(stub, run, make_seeds)
