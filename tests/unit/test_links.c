/* From what is announced to what the resolver is given, on a machine that the test describes. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/config/names.h"
#include "daemon/links/derive.h"
#include "daemon/links/store.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/support.h"

#define UPSTREAM "[Upstream]\nURI=coaps://192.0.2.1/\n"
#define ANY_LINK "[Link]\nName=*\n"

static struct netif interfaces[3];
static const struct netifs netifs = { interfaces, COUNT_OF(interfaces) };
static struct config *base, *derived;
static struct link_table table;

static void set_subnet(const char *text)
{
    interfaces[0].subnet_count = 1;
    assert_true(network_parse(&interfaces[0].subnets[0], text));
}

static void forget(void)
{
    link_table_fini(&table);
    config_unref(derived);
    config_unref(base);
    base = derived = NULL;
}

static void configure(const char *text)
{
    struct error error;

    forget();
    interfaces[0] = (struct netif){ "eth0", 2, .is_up = true };
    interfaces[1] = (struct netif){ "wg0", 3, .is_up = true };
    interfaces[2] = (struct netif){ "wlan0", 4, .is_up = false };
    scratch_write("c", text);
    base = config_load("c", &error);
    if (!base)
        fail_msg("%s", error.text);
}

static void announce_as(const char *interface, const char *program, unsigned metric,
                        const char *text)
{
    struct announcement announcement;
    struct error error;

    assert_true(announcement_init(&announcement, interface, program, &error));
    announcement.metric = metric;
    announcement_read_resolv_conf(&announcement, doc_text_of(text));
    assert_true(link_table_add(&table, &announcement, base, &netifs));
    announcement_fini(&announcement);
}

static void announce(const char *interface, const char *text)
{
    announce_as(interface, NULL, 0, text);
}

static void append(char *out, size_t cap, const char *before, const char *text)
{
    size_t len = strlen(out);

    text_format(out + len, cap - len, "%s%s", len ? before : "", text);
}

static const char *words(const struct names *names)
{
    static char out[8192];
    char text[DOC_DNS_NAME_TEXT_MAX];

    out[0] = '\0';
    for (size_t i = 0; i < names->count; i++) {
        doc_dns_name_to_text(text, names->items[i]);
        append(out, sizeof out, " ", text);
    }
    return out;
}

static const char *listed(const struct addresses *addresses)
{
    static char out[512];
    char text[ADDRESS_TEXT_MAX];

    out[0] = '\0';
    for (size_t i = 0; i < addresses->count; i++)
        append(out, sizeof out, " ", server_format(&addresses->items[i], text));
    return out;
}

/* "address interface: domains; ..." for each upstream that a link has added. */
static const char *added(void)
{
    static char out[8192];

    link_table_finish(&table);
    config_unref(derived);
    derived = derive_config(base, &(struct surroundings){ .links = &table });
    out[0] = '\0';
    for (size_t i = base->upstream_count; i < derived->upstream_count; i++) {
        append(out, sizeof out, "; ", listed(&derived->upstreams[i].addresses));
        append(out, sizeof out, " ", derived->upstreams[i].interface);
        append(out, sizeof out, ": ", words(&derived->upstreams[i].domains));
    }
    return out;
}

static void only_links_that_are_named_and_up_count(void **state)
{
    static const char *const names[] = { "eth0", "wg0", "wlan0", "wlan1" };

    (void)state;
    for (int has_section = 0; has_section <= 1; has_section++) {
        configure(has_section ? UPSTREAM "[Link]\nName=eth0, wl*\n" : UPSTREAM);
        for (size_t i = 0; i < COUNT_OF(names); i++)
            announce(names[i], "nameserver 10.0.0.1\nsearch lan\n");
        assert_string_equal(added(), has_section ? "10.0.0.1 eth0: lan" : "");
        assert_string_equal(words(&derived->resolver.link_search), has_section ? "lan" : "");
    }
}

static void a_link_cannot_claim_what_is_not_for_it(void **state)
{
    (void)state;
    configure(UPSTREAM "Domains=. bank.example\n[Link]\nName=wg9\nDomains=corp.example\n" ANY_LINK);
    announce("eth0", "nameserver 10.0.0.1\nsearch . ~. COM arpa local x.onion bank.example "
                     "www.bank.example corp.example hr.corp.example LAN. ~home fritz.box\n");
    assert_string_equal(added(), "10.0.0.1 eth0: lan home fritz.box");
    assert_string_equal(words(&derived->resolver.link_search), "lan fritz.box");
    assert_string_equal(words(&table.items[0].refused),
                        ". com arpa local x.onion bank.example www.bank.example corp.example "
                        "hr.corp.example");
}

static void a_link_without_domains_is_asked_nothing(void **state)
{
    (void)state;
    configure(UPSTREAM ANY_LINK);
    announce("eth0", "nameserver 10.0.0.1\nsearch com\n");
    assert_string_equal(added(), "");
    configure(UPSTREAM ANY_LINK "Domains=\n");
    set_subnet("10.0.0.2/24");
    announce("eth0", "nameserver 10.0.0.1\nsearch lan\n");
    assert_string_equal(added(), "");
}

static void configured_domains_replace_the_announced_ones(void **state)
{
    (void)state;
    configure(UPSTREAM ANY_LINK "Domains=corp.example\n");
    set_subnet("10.0.0.2/24");
    announce("eth0", "nameserver 10.0.0.1\nsearch lan evil.example hr.corp.example\n");
    assert_string_equal(added(), "10.0.0.1 eth0: corp.example");
    assert_string_equal(words(&derived->resolver.link_search), "hr.corp.example");
}

static void a_link_gets_the_reverse_zones_of_its_subnets(void **state)
{
    static const char *const cases[][2] = {
        { "192.168.1.7/24", "1.168.192.in-addr.arpa" },
        { "10.1.3.7/23", "2.1.10.in-addr.arpa 3.1.10.in-addr.arpa" },
        { "10.1.3.7/31", "6.3.1.10.in-addr.arpa 7.3.1.10.in-addr.arpa" },
        { "10.1.3.7/32", "7.3.1.10.in-addr.arpa" },
        { "10.1.3.7/8", "10.in-addr.arpa" },
        { "10.1.3.7/7", "" },
        { "2001:db8:1::7/48", "1.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa" },
        { "2001:db8:3000::7/35", "2.8.b.d.0.1.0.0.2.ip6.arpa 3.8.b.d.0.1.0.0.2.ip6.arpa" },
        { "2001:db8:1::7/3", "" },
        { "172.16.0.7/24", "" }, /* an upstream's */
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        configure(UPSTREAM "Domains=16.172.in-addr.arpa\n" ANY_LINK);
        set_subnet(cases[i][0]);
        announce("eth0", "nameserver 10.0.0.1\n");
        assert_string_equal(words(&table.items[0].domains), cases[i][1]);
    }
}

static void servers_are_checked_merged_and_scoped(void **state)
{
    (void)state;
    configure(UPSTREAM ANY_LINK "Domains=lan\n");
    announce_as("eth0", "dhcp", 0,
                "nameserver 0.0.0.0 224.0.0.251 :: ff02::fb junk 127.0.0.55\r\n"
                "NameServer 10.0.0.1 ; 10.0.0.9\r\nnameserver 127.0.0.1:5353\r\n");
    announce_as("eth0", "ra", 0, "nameserver fe80::1%wg0 10.0.0.1 [fd00::1]:54 10.0.0.5\n");
    assert_string_equal(added(), "10.0.0.1 eth0: lan; 127.0.0.1:5353 : lan; fe80::1%2 eth0: lan; "
                                 "[fd00::1]:54 eth0: lan");
}

static void links_are_ordered_by_section_and_metric(void **state)
{
    (void)state;
    for (int vpn_first = 0; vpn_first <= 1; vpn_first++) {
        configure(vpn_first ? "[Link]\nName=wg0\n" ANY_LINK : ANY_LINK);
        announce_as("wg0", NULL, 9, "nameserver 10.0.0.2\nsearch lan\n");
        announce_as("eth0", NULL, 1, "nameserver 10.0.0.1\nsearch lan\n");
        assert_string_equal(added(), vpn_first ? "10.0.0.2 wg0: lan; 10.0.0.1 eth0: lan"
                                               : "10.0.0.1 eth0: lan; 10.0.0.2 wg0: lan");
    }
}

static void a_full_table_loses_spare_servers_first(void **state)
{
    char text[2048] = ANY_LINK;

    (void)state;
    for (int i = 0; i < CONFIG_UPSTREAMS_MAX - 2; i++)
        append(text, sizeof text, "", UPSTREAM);
    configure(text);
    announce("eth0", "nameserver 10.0.0.1 10.0.0.2 10.0.0.3\nsearch lan\n");
    announce("wg0", "nameserver 10.0.1.1 10.0.1.2\nsearch corp\n");
    assert_string_equal(added(), "10.0.0.1 eth0: lan; 10.0.1.1 wg0: corp");
}

static void networkmanagers_merged_list_yields_to_its_hook(void **state)
{
    (void)state;
    configure(UPSTREAM ANY_LINK);
    announce("NetworkManager", "nameserver 10.0.0.1\nsearch lan corp\n");
    assert_string_equal(added(), "10.0.0.1 : lan corp");
    announce_as("eth0", "NetworkManager", 0, "nameserver 10.0.0.1\nsearch lan\n");
    assert_string_equal(added(), "10.0.0.1 eth0: lan");
}

static void only_an_upstream_that_says_so_bootstraps_by_links(void **state)
{
    (void)state;
    configure("[Upstream]\nURI=coaps://a.test/\nBootstrap=192.0.2.53 Link\n"
              "[Upstream]\nURI=coaps://b.test/\nBootstrap=192.0.2.53\n[Link]\nName=eth0\n");
    announce("eth0", "nameserver 10.0.0.1\n");
    announce("wg0", "nameserver 10.0.1.1\n");
    assert_string_equal(added(), "");
    assert_string_equal(listed(&derived->upstreams[0].bootstrap), "192.0.2.53 10.0.0.1");
    assert_string_equal(listed(&derived->upstreams[1].bootstrap), "192.0.2.53");
    assert_string_equal(listed(&base->upstreams[0].bootstrap), "192.0.2.53");
}

static void ipv4_upstreams_are_translated(void **state)
{
    (void)state;
    configure("[Resolver]\nDNS64=64:ff9b::/96\n[Upstream]\nURI=coaps://a.test/\n"
              "Address=192.0.2.1 10.0.0.1 2001:db8::1\n");
    added();
    assert_string_equal(listed(&derived->upstreams[0].addresses),
                        "192.0.2.1:5684 10.0.0.1:5684 [2001:db8::1]:5684 [64:ff9b::c000:201]:5684");
}

static void the_prefix_is_asked_of_links_with_ipv6(void **state)
{
    (void)state;
    configure("[Resolver]\nDNS64=auto\n" UPSTREAM ANY_LINK "Domains=\n");
    set_subnet("2001:db8::2/64");
    announce("eth0", "nameserver 2001:db8::1\n");
    announce("wg0", "nameserver 10.0.1.1\n");
    assert_string_equal(added(), "2001:db8::1 eth0: ipv4only.arpa");
}

static void networkds_files_are_read(void **state)
{
    struct announcement announcement;
    struct error error;

    (void)state;
    assert_true(announcement_init(&announcement, "eth0", NULL, &error));
    announcement_read_networkd(
        &announcement, doc_text_of("# Private\nMDNS=no\nDNS=10.0.0.1#a.example [fe80::1]:54%eth0#b "
                                   "10.0.0.2:55%2\nDOMAINS=lan\nROUTE_DOMAINS=corp.example ."));
    assert_string_equal(
        listed(&(struct addresses){ announcement.servers, announcement.server_count }),
        "10.0.0.1 [fe80::1]:54 10.0.0.2:55");
    assert_string_equal(words(&announcement.domains), "lan corp.example .");
    assert_string_equal(words(&announcement.search), "lan");
    announcement_fini(&announcement);
}

static bool put(struct link_store *store, const char *interface)
{
    struct announcement announcement;
    struct error error;

    assert_true(announcement_init(&announcement, interface, NULL, &error));
    return link_store_put(store, &announcement, &error);
}

static void an_announcement_ends_with_its_interface(void **state)
{
    struct link_store store = { 0 };

    (void)state;
    configure("");
    assert_true(put(&store, "eth0") && put(&store, "wg0") && put(&store, "later0"));
    link_store_follow(&store, &netifs);
    assert_int_equal(store.count, 3);
    interfaces[0].index = 9;
    link_store_follow(&store, &(struct netifs){ interfaces, 1 });
    assert_int_equal(store.count, 1);
    assert_string_equal(store.items[0].interface, "later0");
    link_store_fini(&store);
}

static void the_store_is_bounded(void **state)
{
    struct link_store store = { 0 };
    char name[IF_NAMESIZE];

    (void)state;
    for (int i = 0; i <= LINK_STORE_MAX; i++) {
        text_format(name, sizeof name, "eth%d", i);
        assert_int_equal(put(&store, name), i < LINK_STORE_MAX);
    }
    assert_true(put(&store, "eth0"));
    link_store_fini(&store);
}

static void mistakes_in_the_settings_are_named(void **state)
{
    static const char *const cases[][2] = {
        { "[Link]\nDomains=lan\n", "c:1: [Link] needs a Name=" },
        { "[Link]\nName=a-name-that-is-too-long\n", "c:2: Name=" },
        { UPSTREAM ANY_LINK "Domains=.\n", "c:5: a link's servers are unprotected" },
        { UPSTREAM "Domains=a.test\n" ANY_LINK "Domains=a.test\n", "both would serve a.test" },
        { "[Upstream]\nURI=coaps://a.test/\nBootstrap=link\n",
          "c:3: Bootstrap=link needs a [Link]" },
        { "[Resolver]\nDNS64=yes\n", "is not no, auto or a prefix" },
        { "[Resolver]\nDNS64=64:ff9b::/95\n", "is not a NAT64 prefix" },
        { "[Resolver]\nDNS64=64:ff9b::1/96\n", "is not a NAT64 prefix" },
        { "[Resolver]\nDNS64=2001:db8:0:0:100::/96\n", "is not a NAT64 prefix" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error = { "it was accepted" };

        scratch_write("c", cases[i][0]);
        if (config_load("c", &error) || !strstr(error.text, cases[i][1]))
            fail_msg("%swanted %s\ngot %s", cases[i][0], cases[i][1], error.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(only_links_that_are_named_and_up_count),
        scratch_test(a_link_cannot_claim_what_is_not_for_it),
        scratch_test(a_link_without_domains_is_asked_nothing),
        scratch_test(configured_domains_replace_the_announced_ones),
        scratch_test(a_link_gets_the_reverse_zones_of_its_subnets),
        scratch_test(servers_are_checked_merged_and_scoped),
        scratch_test(links_are_ordered_by_section_and_metric),
        scratch_test(a_full_table_loses_spare_servers_first),
        scratch_test(networkmanagers_merged_list_yields_to_its_hook),
        scratch_test(only_an_upstream_that_says_so_bootstraps_by_links),
        scratch_test(ipv4_upstreams_are_translated),
        scratch_test(the_prefix_is_asked_of_links_with_ipv6),
        scratch_test(networkds_files_are_read),
        scratch_test(an_announcement_ends_with_its_interface),
        scratch_test(the_store_is_bounded),
        scratch_test(mistakes_in_the_settings_are_named),
    };

    log_set_level(LOG_ERR);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    forget();
    return failed;
}
