#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/text_file.h"
#include "daemon/config/config.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/support.h"

#define RESOLVER "[Resolver]\n"
#define PLAIN "[Upstream]\nURI=dns://192.0.2.1\n"
#define OSCORE "[Upstream]\nURI=coap://[2001:db8::2]/\nOSCORE=k.oscore\n"
#define NAMED "[Upstream]\nURI=coaps://doc.test/\n"
#define GATEWAY "[Listen]\nURI=coap://[::]/\nOSCORE=k.oscore\n"

static struct config *try_load(const char *text, struct error *error)
{
    scratch_write("k.oscore", "master_secret,hex,0102\nsender_id,hex,01\nrecipient_id,hex,02\n");
    scratch_write("k.psk", "one:00112233\n");
    scratch_write("two.psk", "one:00112233\ntwo:44556677\n");
    scratch_write("c", text);
    return config_load("c", error);
}

static struct config *load(const char *text)
{
    struct error error;
    struct config *config = try_load(text, &error);

    if (!config)
        fail_msg("%s\n%s", text, error.text);
    return config;
}

static void assert_refused(const char *text, const char *place, const char *cause)
{
    struct error error = { "it was accepted" };

    if (try_load(text, &error) || strncmp(error.text, place, strlen(place)) != 0 ||
        !strstr(error.text, cause))
        fail_msg("%.200s\nwanted %s ... %s\ngot %s", text, place, cause, error.text);
}

static void assert_address(const struct address *address, const char *want)
{
    char text[ADDRESS_TEXT_MAX];

    assert_string_equal(address_format(address, text), want);
}

static bool allows(const struct listen_config *listener, const char *text)
{
    struct address address;

    assert_true(address_parse(&address, text, 1));
    return networks_contain(listener->allow.items, listener->allow.count, &address);
}

static void an_empty_file_gives_the_defaults(void **state)
{
    struct config *config = load("");
    const struct resolver_config *r = &config->resolver;

    (void)state;
    assert_true(r->cache_size == 1 << 20 && r->timeout_ms == 10000 && r->min_ttl_s == 0);
    assert_true(r->serve_stale_ms == 86400000 && r->ipv4 && r->ipv6 && r->shared_cache);
    assert_true(!r->has_search && !r->has_ndots && !r->user && !r->state.short_lived);
    assert_string_equal(r->hosts_file, "/etc/hosts");
    assert_string_equal(r->resolv_conf, "/etc/resolv.conf");
    assert_string_equal(r->runtime_directory, "/run/docd");
    assert_string_equal(r->state.directory, "/var/lib/docd");
    assert_true(config->upstream_count == 0 && config->listener_count == 1);
    assert_address(&config->listeners[0].uri.address, "127.0.0.55:53");
    assert_true(allows(config->listeners, "172.31.0.1") && allows(config->listeners, "fd00::1"));
    assert_false(allows(config->listeners, "172.32.0.1") || allows(config->listeners, "2001::1"));
    config_unref(config);
}

static void resolver_settings_reach_their_fields(void **state)
{
    struct config *config =
        load(RESOLVER "CacheSize=1.5 KiB\nTimeout=1min 500ms\nServeStale=0\nMinTTL=2m\n"
                      "Families=IPv6\nSearch=A.test, b.test.\nNDots=2\nHostsFile=\n"
                      "ResolvConf=/r\nRuntimeDirectory=/a//b/./\nStateDirectory=\"/s #1\"\n"
                      "Instance=2/3\nSharedCache=off\nUser=root\n");
    const struct resolver_config *r = &config->resolver;

    (void)state;
    assert_true(r->cache_size == 1536 && r->timeout_ms == 60500 && r->serve_stale_ms == 0);
    assert_true(r->min_ttl_s == 120 && !r->ipv4 && r->ipv6 && !r->shared_cache);
    assert_true(r->has_search && r->search.count == 2 && r->has_ndots && r->ndots == 2);
    assert_string_equal((char *)r->search.items[0], "\1a\4test");
    assert_true(!r->hosts_file && r->state.instance == 2 && r->state.instance_count == 3);
    assert_string_equal(r->resolv_conf, "/r");
    assert_string_equal(r->runtime_directory, "/a/b");
    assert_string_equal(r->state.directory, "/s #1");
    assert_string_equal(r->user, "root");
    config_unref(config);
}

static void upstream_settings_reach_their_fields(void **state)
{
    struct config *config =
        load("[Upstream]\nPSK=k.psk\nURI=coaps://Doc.Test:7/dns{?dns}\nMethod=get\nFormat=cbor\n"
             "Address=192.0.2.1 [2001:db8::1]:9 2001:db8::2 [2001:db8::3]\nConfirmable=yes\n"
             "BlockSize=64\nObserve=a.test\nDomains=~b.test\nTTLMode=doh-like\n"
             "[Upstream]\nURI=coap://origin.test/\nOSCORE=k.oscore\nProxy=coap://proxy.test\n"
             "Bootstrap=192.0.2.53 dns://192.0.2.54:54\n");
    const struct upstream_config *u = config->upstreams;

    (void)state;
    assert_true(u->owner == config && u->security.psk.count == 1 && u->confirmable);
    assert_true(u->method == DOC_COAP_GET && u->format == DOC_FORMAT_DNS_CBOR);
    assert_true(u->block_size == 64 && u->observe.count == 1 && u->ttl_mode == TTL_DOH_LIKE);
    assert_string_equal((char *)u->domains.items[0], "\1b\4test");
    assert_address(&u->addresses.items[0], "192.0.2.1:7");
    assert_address(&u->addresses.items[1], "[2001:db8::1]:9");
    assert_address(&u->addresses.items[2], "[2001:db8::2]:7");
    assert_address(&u->addresses.items[3], "[2001:db8::3]:7");
    u++;
    assert_true(u->method == DOC_COAP_FETCH && u->format == DOC_FORMAT_DNS && !u->addresses.count);
    assert_string_equal(upstream_config_next_hop(u)->host, "proxy.test");
    assert_address(&u->bootstrap.items[0], "192.0.2.53:53");
    assert_address(&u->bootstrap.items[1], "192.0.2.54:54");
    config_unref(config);
}

static void uris_are_split(void **state)
{
    static const struct {
        const char *text, *host, *path;
        uint16_t port;
        bool has_template;
    } cases[] = {
        { "COAP://[2001:DB8::1]", "2001:db8::1", "/", 5683, false },
        { "coaps+tcp://A.test/Dns?a=%2f{&dns}", "a.test", "/Dns?a=%2f", 5684, true },
        { "coap://192.0.2.1:1{?dns}", "192.0.2.1", "/", 1, true },
        { "dns://[fe80::1%lo]:5353/", "fe80::1%lo", "/", 5353, false },
        { "dns://[fe80::1%25lo]", "fe80::1%lo", "/", 53, false },
        { "varlink:///run/x", "", "/run/x", 0, false },
    };
    struct error error;
    struct uri uri;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!uri_parse(&uri, cases[i].text, &error) || strcmp(uri.host, cases[i].host) != 0 ||
            strcmp(uri.path, cases[i].path) != 0 || uri.port != cases[i].port ||
            uri.has_template != cases[i].has_template)
            fail_msg("%s: got %s, %u, %s", cases[i].text, uri.host, uri.port, uri.path);
}

static void bad_uris_name_their_fault(void **state)
{
    static const char *const cases[][2] = {
        { "192.0.2.1", "must start with a scheme" },
        { "caops://a.test", "did you mean coaps?" },
        { "coap:a.test", "must start with coap://" },
        { "coap://", "no host" },
        { "coap://2001:db8::1/", "needs brackets" },
        { "dns://192.0.2.1 dns://192.0.2.2", "one URI" },
        { "coap://[::1/", "[ADDRESS]" },
        { "coap://[192.0.2.1]/", "not an IPv6 address" },
        { "coap://[fe80::1%a-name-that-is-too-long]/", "name or number of an interface" },
        { "coap://[fe80::1%0]/", "name or number of an interface" },
        { "coap://192.0.2.256/", "not an IPv4 address" },
        { "coap://a..test/", "host name" },
        { "coap://a.test:0/", "port" },
        { "coap://a.test:65536/", "port" },
        { "coap://a.test:/", "port" },
        { "coap://me:secret@a.test/", "password" },
        { "coap://a.test/a b", "%20" },
        { "coap://a.test/%2", "two hex digits" },
        { "coap://a.test/#x", "fragment" },
        { "coap://a.test/{?name}", "{?dns}" },
        { "dns://192.0.2.1/dns", "no path" },
        { "varlink:", "path" },
    };
    struct uri uri;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error = { "" };

        if (uri_parse(&uri, cases[i][0], &error) || !strstr(error.text, cases[i][1]))
            fail_msg("%s: got \"%s\"", cases[i][0], error.text);
    }
}

static void mistakes_name_their_line_and_cause(void **state)
{
    static const char *const cases[][3] = {
        { "# x\n[Upstream]\nSever=x", "c:3: ", "Sever= in [Upstream]; did you mean URI=?" },
        { RESOLVER "Sever=x", "c:2: ", "did you mean " },
        { RESOLVER "TimeOtu=1", "c:2: ", "did you mean Timeout=?" },
        { PLAIN "Timeout=1", "c:3: ", "belongs in [Resolver]" },
        { PLAIN "Timout=1", "c:3: ", "did you mean Timeout= in [Resolver]?" },
        { PLAIN "Xyzzy=1", "c:3: ", "see docd.conf(5)" },
        { "[Resolve]", "c:1: ", "did you mean [Resolver]?" },
        { "[Upstream", "c:1: ", "brackets" },
        { "[", "c:1: ", "brackets" },
        { "Timeout=1", "c:1: ", "needs a section" },
        { RESOLVER "Timeout 5", "c:2: ", "Key=value" },
        { RESOLVER "Search=a \\\n b\nTimeout=5x", "c:4: ", "not a time" },
        { RESOLVER "Timeout=1,5s", "c:2: ", "not a time" },
        { RESOLVER "Timeout=1 000", "c:2: ", "not a time" },
        { RESOLVER "Timeout=-1", "c:2: ", "not a time" },
        { RESOLVER "Timeout=0", "c:2: ", "from 10ms" },
        { RESOLVER "ServeStale=99999999999999999999w", "c:2: ", "the most" },
        { RESOLVER "CacheSize=5G", "c:2: ", "the most is 1G" },
        { RESOLVER "NDots=16", "c:2: ", "0 to 15" },
        { RESOLVER "Instance=3/2", "c:2: ", "1 to 2" },
        { RESOLVER "Instance=1/65", "c:2: ", "1 to 64" },
        { RESOLVER "Instance=1", "c:2: ", "1/2" },
        { RESOLVER "SharedCache=ture", "c:2: ", "did you mean true?" },
        { RESOLVER "Families=ip6", "c:2: ", "did you mean ipv6?" },
        { RESOLVER "User=no-such-user", "c:2: ", "no user" },
        { RESOLVER "HostsFile=credential:x", "c:2: ", "CREDENTIALS_DIRECTORY" },
        { "\n[Upstream]\nMethod=get", "c:2: ", "needs a URI=" },
        { PLAIN "URI=dns://[2001:db8::2]", "c:3: ", "another section" },
        { PLAIN "OSCORE=k.oscore", "c:3: ", "OSCORE= does not apply to dns://" },
        { PLAIN "Domains=*.a.test", "c:3: ", "leave out the *" },
        { PLAIN "Domains=a.test;b.test", "c:3: ", "not a domain name" },
        { PLAIN "Address=192.0.2.9", "c:3: ", "is for a host name" },
        { OSCORE "PSK=k.psk", "c:4: ", "did you mean coaps://?" },
        { OSCORE "Method=fecth", "c:4: ", "did you mean fetch?" },
        { OSCORE "Method=get", "c:4: ", "template" },
        { OSCORE "Method=post\nObserve=a.test", "c:5: ", "Method=fetch" },
        { OSCORE "BlockSize=100", "c:4: ", "16, 32" },
        { OSCORE "Proxy=dns://192.0.2.1", "c:4: ", "CoAP URI" },
        { OSCORE "Proxy=coap://proxy.test", "c:4: ", "where proxy.test is" },
        { OSCORE "OSCORE=\n", "c:2: ", "Unprotected=yes" },
        { OSCORE "OSCORE=\nOSCORE=gone", "c:5: ", "gone: No such file" },
        { OSCORE PLAIN, "c:5: ", "at c:2 is protected, but both serve all names" },
        { PLAIN "Domains=.\n" OSCORE, "c:5: ", "both serve all names" },
        { OSCORE "Domains=x a.test\n" PLAIN "Domains=y A.test.", "c:6: ", "both serve a.test" },
        { NAMED, "c:2: ", "add Address=, or Bootstrap=" },
        { NAMED "Address=gw.test", "c:3: ", "not an address" },
        { NAMED "Address=::1\nBootstrap=::1", "c:4: ", "not both" },
        { NAMED "Address=::1\nPSK=two.psk", "c:4: ", "holds 2 keys" },
        { NAMED "Address=::1\nCA=k.psk", "c:4: ", "no certificate" },
        { NAMED "Bootstrap=127.0.0.55", "c:3: ", "own listener" },
        { NAMED "Proxy=coaps://192.0.2.1\nPSK=k.psk", "c:2: ", "no protection from its proxy" },
        { "[Upstream]\nURI=coap+tcp://[::1]\nConfirmable=1", "c:3: ", "does not apply" },
        { "[Upstream]\nURI=varlink:/x", "c:2: ", "for an upstream" },
        { "[Upstream]\nURI=dns://127.0.0.55", "c:2: ", "own listener" },
        { "[Listen]\nURI=dns://[::]\n[Upstream]\nURI=dns://127.0.0.1", "c:4: ", "own listener" },
        { "[Listen]\nURI=coap://[::]", "c:2: ", "Unprotected=yes" },
        { "[Listen]\nURI=coaps://[::]", "c:2: ", "needs PSK=" },
        { "[Listen]\nURI=coap+tcp://[::]", "c:2: ", "to listen" },
        { "[Listen]\nURI=dns://localhost", "c:2: ", "needs an IP address" },
        { "[Listen]\nURI=varlink:/run/docd/io.docd", "c:2: ", "always listens" },
        { "[Listen]\nURI=varlink:/x\n[Listen]\nURI=varlink:/./x", "c:4: ", "at c:2" },
        { GATEWAY GATEWAY, "c:5: ", "same socket as coap://[::]/ at c:2" },
        { GATEWAY "[Listen]\nURI=dns://0.0.0.0:5683", "c:5: ", "both IPv6 and IPv4" },
        { GATEWAY "Allow=10.0.0.0/33", "c:4: ", "not a network" },
        { GATEWAY "ProxyTo=dns://192.0.2.1", "c:4: ", "coap://" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1], cases[i][2]);
}

static void near_misses_are_valid(void **state)
{
    static const char *const cases[] = {
        OSCORE PLAIN "Domains=corp.test",
        OSCORE OSCORE NAMED "Address=::1",
        PLAIN "[Upstream]\nURI=coap://[2001:db8::2]\nUnprotected=yes",
        GATEWAY "[Listen]\nURI=coaps://[::]\nPSK=two.psk\nOSCORE=k.oscore\n" OSCORE,
        GATEWAY "[Upstream]\nURI=dns://127.0.0.55",
        GATEWAY "[Upstream]\nURI=coap+tcp://[::1]\nUnprotected=yes",
        GATEWAY "ProxyTo=coap://[2001:db8::2]\n" OSCORE "Proxy=coap://[::1]",
        "[Listen]\nURI=dns://0.0.0.0\n[Listen]\nURI=dns://[::1]\n" PLAIN,
        "[Listen]\nURI=coap://[::]\nProxyTo=coap://[2001:db8::2]",
        "[Listen]\nURI=varlink:/a\n[Listen]\nURI=varlink:/b",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        config_unref(load(cases[i]));
}

static void a_pasted_key_stays_out_of_the_error(void **state)
{
    static const char *const cases[] = {
        NAMED "PSK=sensor:00112233445566778899aabbccddeeff",
        "sensor:00112233445566778899aabbccddeeff",
        "master_secret,ascii,\"aabbcc=\"",
    };
    struct error error;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(try_load(cases[i], &error));
        assert_null(strstr(error.text, "aabbcc"));
    }
}

static void drop_ins_follow_in_order(void **state)
{
    char want[256];

    scratch_write("c.d/20-b.conf", RESOLVER "Timeout=3\nSearch=c.test\nNDots=\nHostsFile=h\n");
    scratch_write("c.d/10-a.conf", RESOLVER "Timeout=2\nSearch=\nSearch=b.test\n" PLAIN);
    scratch_write("c.d/30-c.conf~", "nonsense");
    scratch_write("c.d/.hidden.conf", "nonsense");
    struct config *config = load(RESOLVER "Timeout=1\nSearch=a.test\nNDots=3\n" PLAIN);
    const struct resolver_config *r = &config->resolver;

    assert_true(r->timeout_ms == 3000 && !r->has_ndots && config->upstream_count == 2);
    assert_int_equal(r->search.count, 2);
    assert_string_equal((char *)r->search.items[0], "\1b\4test");
    text_format(want, sizeof want, "%s/h", strrchr(*state, '/'));
    assert_true(text_ends_with(r->hosts_file, want));
    config_unref(config);

    /* A section does not run on into the next file. */
    scratch_write("c.d/40-d.conf", "\nTimeout=4");
    assert_refused("", "c.d/40-d.conf:2: ", "needs a section");
}

static void systemd_gives_directories_and_credentials(void **state)
{
    static const struct config_setting setting = { "Resolver", "Timeout", "1", "--timeout" };
    struct error error;

    setenv("RUNTIME_DIRECTORY", "/run/a:/run/b", 1);
    setenv("STATE_DIRECTORY", "/var/lib/a", 1);
    setenv("CREDENTIALS_DIRECTORY", *state, 1);
    struct config *config = load(NAMED "Address=::1\nPSK=credential:k.psk");
    struct config *command = config_from_settings(&setting, 1, &error);
    unsetenv("RUNTIME_DIRECTORY");
    unsetenv("STATE_DIRECTORY");
    unsetenv("CREDENTIALS_DIRECTORY");

    assert_string_equal(config->resolver.runtime_directory, "/run/a");
    assert_string_equal(config->resolver.state.directory, "/var/lib/a");
    assert_string_equal(config->upstreams->security.psk.items->identity, "one");
    assert_string_equal(command->resolver.state.directory, "/var/lib/docd");
    assert_true(command->resolver.state.short_lived && command->listener_count == 0);
    config_unref(config);
    config_unref(command);
}

static void command_line_errors_name_the_flag(void **state)
{
    static const struct config_setting settings[] = {
        { "Upstream", "URI", "coap://127.0.0.55:53", "@URI" },
        { "Upstream", "OSCORE", "gone", "--oscore" },
    };
    struct error error;

    (void)state;
    assert_null(config_from_settings(settings, 1, &error));
    assert_non_null(strstr(error.text, "@URI: coap://127.0.0.55:53 has no protection"));
    assert_null(config_from_settings(settings, 2, &error));
    assert_memory_equal(error.text, "--oscore: ", 10);
}

static void assert_reads_as_clean(const void *bytes, size_t len)
{
    struct error error;

    scratch_write_bytes("c", bytes, len);
    struct config *config = config_load("c", &error);
    if (!config) {
        fail_msg("%s", error.text);
        return;
    }
    assert_int_equal(config->resolver.search.count, 2);
    assert_string_equal(config->resolver.hosts_file, "/h\xc3\xa9");
    config_unref(config);
}

static void files_read_as_people_save_them(void **state)
{
    static const char *const cases[] = {
        "\xef\xbb\xbf[Resolver]\r\nSearch=a b\r\nHostsFile=/h\xc3\xa9\r\n\x1a",
        "[Resolver]\rSearch=a b\rHostsFile=/h\xc3\xa9",
        "  [ resolver ] # note\n\tSEARCH = a\xc2\xa0 b ; note\nhostsfile='/h\xc3\xa9'  \n",
        "[Resolver]\nSearch=a\\ \r\n# note\n  b\n; note \\\nHostsFile=/h\xc3\xa9\\",
    };
    static const char latin[] = "[Resolver]\r\nSearch=a b\r\nHostsFile=/h\xe9";

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_reads_as_clean(cases[i], strlen(cases[i]));
    for (size_t low = 0; low < 2; low++) {
        uint8_t utf16[2 * sizeof latin] = { 0 };

        utf16[low] = 0xff;
        utf16[1 - low] = 0xfe;
        for (size_t i = 0; latin[i]; i++)
            utf16[2 + 2 * i + low] = (uint8_t)latin[i];
        assert_reads_as_clean(utf16, sizeof utf16);
    }
}

static void what_is_no_text_is_refused(void **state)
{
    struct error error;

    (void)state;
    scratch_write_bytes("c", "[Resolver]\n\0Timeout=1", 21);
    assert_null(config_load("c", &error));
    assert_non_null(strstr(error.text, "c:2: a NUL byte"));
    scratch_write_bytes("c", "\xff\xfe#\0\x3d\xd8", 6); /* half of a surrogate pair */
    assert_null(config_load("c", &error));
    assert_non_null(strstr(error.text, "c: cannot read it as UTF-16"));
    assert_int_equal(truncate("c", TEXT_FILE_MAX + 1), 0);
    assert_null(config_load("c", &error));
    assert_non_null(strstr(error.text, "larger than 16 MiB"));
    assert_null(config_load(".", &error));
    assert_non_null(strstr(error.text, "Is a directory"));
    assert_null(config_load("gone", &error));
    assert_non_null(strstr(error.text, "gone: No such file"));
}

static void limits_are_exact(void **state)
{
    static const struct {
        const char *start, *piece;
        size_t most;
        const char *cause;
    } cases[] = {
        { "#", "x", TEXT_LINE_MAX - 1, "longer than 8192" },
        { "", PLAIN, CONFIG_UPSTREAMS_MAX, "more than 32 [Upstream]" },
        { PLAIN "Domains=", "a ", CONFIG_LIST_MAX, "more than 1024 items" },
        { PLAIN, "Domains=,\n", 4095, "more than 4096 settings" },
        { PLAIN "Domains=", ",,,,,,,\\\n", 8191, "longer than 65536" },
    };
    static char text[100000];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *end = stpcpy(text, cases[i].start);

        for (size_t n = 0; n < cases[i].most; n++)
            end = stpcpy(end, cases[i].piece);
        config_unref(load(text));
        stpcpy(end, cases[i].piece);
        assert_refused(text, "c:", cases[i].cause);
    }
}

/* Whatever a damaged file holds, it loads or is refused with a place, and nothing leaks. */
static void damaged_files_never_crash(void **state)
{
    static const char clean[] = RESOLVER "Timeout=1.5s\nInstance=1/2\nSearch=a \\\n b\n" GATEWAY
                                         "Allow=::/0\n" NAMED "Address=[::1]:1\nPSK=k.psk\n";
    static const char noise[] = "[]=\\\"'#;:/%{ \n\r\xff";
    uint64_t seed = 1;
    struct error error;

    (void)state;
    for (int round = 0; round < 1000; round++) {
        char text[sizeof clean];

        memcpy(text, clean, sizeof clean);
        for (int i = 0; i <= round % 3; i++)
            text[next_random(&seed) % (sizeof text - 1)] = noise[next_random(&seed) % sizeof noise];
        struct config *config = try_load(text, &error);
        if (!config && strncmp(error.text, "c:", 2) != 0)
            fail_msg("%s\n%s", text, error.text);
        config_unref(config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(an_empty_file_gives_the_defaults),
        scratch_test(resolver_settings_reach_their_fields),
        scratch_test(upstream_settings_reach_their_fields),
        cmocka_unit_test(uris_are_split),
        cmocka_unit_test(bad_uris_name_their_fault),
        scratch_test(mistakes_name_their_line_and_cause),
        scratch_test(near_misses_are_valid),
        scratch_test(a_pasted_key_stays_out_of_the_error),
        scratch_test(drop_ins_follow_in_order),
        scratch_test(systemd_gives_directories_and_credentials),
        scratch_test(command_line_errors_name_the_flag),
        scratch_test(files_read_as_people_save_them),
        scratch_test(what_is_no_text_is_refused),
        scratch_test(limits_are_exact),
        scratch_test(damaged_files_never_crash),
    };

    unsetenv("RUNTIME_DIRECTORY");
    unsetenv("STATE_DIRECTORY");
    unsetenv("CREDENTIALS_DIRECTORY");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
