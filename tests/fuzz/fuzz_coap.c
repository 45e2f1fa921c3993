/* A CoAP message, as the codec, a server, a proxy and a reader of /.well-known/core see it. */
#include "daemon/gateway/proxy/onward.h"
#include "daemon/text/web_links.h"
#include "src/server/links.h"
#include "src/wire/base64url.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"

/* A message has only one encoding, so writing it again gives the same bytes. */
static void check_rewriting(const struct doc_coap_message *m, struct piece datagram)
{
    struct doc_coap_option option = { 0 };
    struct doc_coap_writer w;

    doc_coap_begin(&w, message_writer().buf, datagram.len, &m->header);
    while (doc_coap_next_option(m, &option))
        doc_coap_put_option(&w, option.number, option.value, option.len);
    doc_coap_put_payload(&w, m->payload, m->payload_len);
    CHECK(!w.out.failed && piece_is(datagram, w.out.buf, w.out.len));
}

static void check_get_query(const struct doc_request *request)
{
    struct doc_writer w = message_writer();

    if (doc_request_get_query(request, &w) != 0)
        return;
    struct piece query = piece_of(w.buf, w.len);

    w = message_writer();
    doc_base64url_encode(&w, query.bytes, query.len);
    struct piece text = piece_of(w.buf, w.len);

    w = message_writer();
    CHECK(text.len == doc_base64url_len(query.len));
    CHECK(doc_base64url_decode(&w, text.bytes, text.len) && piece_is(query, w.buf, w.len));
}

static void check_own_link(const struct doc_request *request)
{
    uint8_t text[DOC_LINKS_MAX];
    struct doc_writer w = { text, sizeof text, 0, false };
    struct web_link link;

    doc_links_write(request, "/dns", &w);
    CHECK(w.len == 0 ||
          (web_link_next(&(struct doc_reader){ text, w.len, 0, false }, &link) && link.is_doc &&
           piece_is(piece_of("/dns", 4), link.target, link.target_len)));
}

static void check_request(const struct doc_coap_message *m)
{
    struct doc_request request;

    if (doc_request_read(&request, m) != 0 || doc_request_check_options(&request) != 0)
        return;
    CHECK(!(doc_request_has_path(&request, "/") && doc_request_has_path(&request, "/dns")));
    if (doc_request_check_dns(&request) == 0)
        check_get_query(&request);
    if (doc_links_check(&request) == 0)
        check_own_link(&request);
}

static void check_onward(const struct doc_coap_message *m)
{
    static struct onward onward;
    struct doc_coap_message sent;

    if (!doc_request_is_for_proxy(m) || onward_make(&onward, m) != 0)
        return;
    CHECK(doc_coap_parse(&sent, onward.message, onward.len) == DOC_OK);
    CHECK(!doc_request_is_for_proxy(&sent));
}

static void check_links(const struct doc_coap_message *m)
{
    struct doc_reader r = { m->payload, m->payload_len, 0, false };
    struct web_link link;

    while (web_link_next(&r, &link))
        CHECK(link.target >= r.buf && link.target + link.target_len <= r.buf + r.pos);
}

static void run(struct doc_reader *input)
{
    struct piece datagram = take_rest(input);
    struct doc_coap_message m;

    if (doc_coap_parse(&m, datagram.bytes, datagram.len) != DOC_OK)
        return;
    check_rewriting(&m, datagram);
    check_request(&m);
    check_onward(&m);
    check_links(&m);
}

static void make_seeds(void)
{
    for (size_t i = 0; i < REQUEST_COUNT; i++) {
        struct piece request = sample_request(i);

        doc_writer_bytes(&seed, request.bytes, request.len);
        seed_save();
    }
    seed_text("\x40\1\1\1\xbb.well-known\4core\x4brt=core.dns\5ct=5*");
    seed_save();
    seed_text("\x40\5\1\1\xdd\x16\x0e"
              "coap://[::1]:5683/a%20b?c=d\xffquery");
    seed_save();
    seed_text("\x60\x45\1\1\xff</dns>;rt=\"a core.dns\";ct=553,</b>;obs;title=\"\\\"\"");
    seed_save();
}

FUZZ_TARGET(coap, run, make_seeds)
