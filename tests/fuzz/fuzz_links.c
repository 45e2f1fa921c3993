/* What the network says: leases, router advertisements, and the answers that DNS64 works from. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/nat64.h"
#include "daemon/config/names.h"
#include "daemon/links/derive.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"

static void check_survives_json(const struct announcement *announcement)
{
    json_object *json = announcement_to_json(announcement);
    struct announcement copy;
    struct error error;

    CHECK(announcement_from_json(&copy, json, &error));
    CHECK(copy.server_count == announcement->server_count &&
          copy.search.count == announcement->search.count &&
          names_equal(&copy.domains, &announcement->domains));
    announcement_fini(&copy);
    json_object_put(json);
}

/* Whatever a lease says, it gets neither a public top-level domain nor a configured one. */
static void run_lease(struct doc_reader *input)
{
    struct config *base = (struct config *)config_of(
        "[Upstream]\nURI=dns://192.0.2.53\nDomains=. bank.example\n[Link]\nName=eth*\n");
    bool is_networkd = doc_reader_u8(input) % 2;
    struct piece text = take_rest(input);
    struct announcement announcement;
    struct link_table table = { 0 };
    struct netifs netifs;
    struct error error;

    CHECK(announcement_init(&announcement, "eth0", NULL, &error) && netifs_read(&netifs, &error));
    (is_networkd ? announcement_read_networkd : announcement_read_resolv_conf)(
        &announcement, (struct doc_text){ (char *)text.bytes, text.len });
    check_survives_json(&announcement);
    CHECK(link_table_add(&table, &announcement, base, &netifs));
    link_table_finish(&table);

    struct config *derived = derive_config(base, &(struct surroundings){ .links = &table });

    CHECK(derived && derived->upstream_count <= 1 + LINK_SERVERS_MAX);
    for (size_t i = 1; i < derived->upstream_count; i++) {
        const struct names *domains = &derived->upstreams[i].domains;

        CHECK(domains->count > 0 && !names_cover(domains, (const uint8_t *)"\3com"));
        for (size_t j = 0; j < domains->count; j++)
            CHECK(!doc_dns_name_is_under(domains->items[j], (const uint8_t *)"\4bank\7example"));
    }
    config_unref(derived);
    link_table_fini(&table);
    announcement_fini(&announcement);
    free(netifs.items);
}

static void make_lease_seeds(void)
{
    seed_text("0domain lan\nsearch ~a.example com . x.bank.example\nnameserver 10.0.0.1\n"
              "nameserver fe80::1%eth0 [fd00::1%eth0]:54 ; a comment\n");
    seed_save();
    seed_text("1DNS=10.0.0.1:54%eth0#a.example fd00::1\nDOMAINS=lan\nROUTE_DOMAINS=. b.example\n");
    seed_save();
}

static void run_pref64(struct doc_reader *input)
{
    static const uint8_t ipv4[] = { 192, 0, 2, 1 };
    struct piece option = take_rest(input);
    struct network prefix;
    uint32_t lifetime_s;
    uint8_t ipv6[16], back[4];

    if (nat64_prefix_from_option(&prefix, &lifetime_s, option.bytes, option.len) ||
        (option.len == 16 && nat64_prefix_from_address(&prefix, option.bytes)))
        CHECK(nat64_embed(&prefix, ipv4, ipv6) && nat64_extract(&prefix, ipv6, back) &&
              memcmp(back, ipv4, sizeof ipv4) == 0);
}

static void make_pref64_seeds(void)
{
    doc_writer_bytes(&seed, "\x26\x02\x07\x11\x20\x01\x0d\xb8\0\0\0\0\0\0\0", 16);
    seed_save();
    doc_writer_bytes(&seed, "\0\x64\xff\x9b\0\0\0\0\0\0\0\0\xc0\0\0\xaa", 16);
    seed_save();
}

static size_t answer_count;

static void on_answer(void *user, const struct answer *answer)
{
    const struct doc_dns_question *asked = user;
    struct doc_dns_question question;

    CHECK(doc_dns_validate(answer->message, answer->len) == DOC_OK);
    CHECK(doc_dns_get_question(answer->message, answer->len, &question) &&
          question.type == asked->type && doc_dns_name_equal(question.name, asked->name));
    answer_count++;
}

/* The input is a byte of choices, and the upstream's answers. A question gets one valid answer. */
static void run_dns64(struct doc_reader *input)
{
    struct service *service = service_start_with(COAP_LISTENER "[Resolver]\nDNS64=64:ff9b::/96\n");
    uint8_t choices = doc_reader_u8(input);
    struct query query = { { "\3www\7example\3org", DOC_DNS_AAAA, DOC_DNS_CLASS_IN },
                           .dnssec_ok = choices & 1,
                           .on_answer = on_answer,
                           .user = &query.question };
    struct lookup *lookup;

    if (choices & 2) {
        query.question.type = DOC_DNS_PTR;
        doc_dns_name_from_address(query.question.name,
                                  (const uint8_t *)"\0\x64\xff\x9b\0\0\0\0\0\0\0\0\xc0\0\2\1", 16);
    }
    answer_count = 0;
    resolver_ask(service->resolver, &query, &lookup);
    while (has_input(input) && upstream_oldest_query().len > 0)
        upstream_answer_from(input);

    bool cancels = (choices & 4) && lookup;

    if (cancels)
        lookup_cancel(&lookup);
    clock_advance(60000);
    CHECK(!lookup && answer_count == !cancels);
    service_stop();
}

static void make_dns64_seeds(void)
{
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        doc_writer_u8(&seed, (uint8_t)i);
        upstream_seed_sample(i);
        upstream_seed_sample(0);
        seed_save();
    }
}

FUZZ_TARGET(lease, run_lease, make_lease_seeds)
FUZZ_TARGET(pref64, run_pref64, make_pref64_seeds)
FUZZ_TARGET(dns64, run_dns64, make_dns64_seeds)
