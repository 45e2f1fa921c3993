#include <arpa/inet.h>
#include <string.h>

#include "daemon/base/nat64.h"
#include "tests/unit/support/support.h"

static struct network prefix_of(const char *text)
{
    struct network prefix;

    assert_true(network_parse(&prefix, text) && nat64_prefix_is_valid(&prefix));
    return prefix;
}

static void the_examples_of_rfc_6052_go_both_ways(void **state)
{
    static const char *const examples[][2] = {
        { "2001:db8::/32", "2001:db8:c000:221::" },
        { "2001:db8:100::/40", "2001:db8:1c0:2:21::" },
        { "2001:db8:122::/48", "2001:db8:122:c000:2:2100::" },
        { "2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::" },
        { "2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100::" },
        { "2001:db8:122:344::/96", "2001:db8:122:344::192.0.2.33" },
        { "64:ff9b::/96", "64:ff9b::192.0.2.33" },
    };
    static const uint8_t ipv4[] = { 192, 0, 2, 33 }, well_known[] = { 192, 0, 0, 171 };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct network prefix = prefix_of(examples[i][0]), found;
        uint8_t want[16], got[16];

        assert_int_equal(inet_pton(AF_INET6, examples[i][1], want), 1);
        assert_true(nat64_embed(&prefix, ipv4, got));
        assert_memory_equal(got, want, 16);
        assert_true(nat64_extract(&prefix, want, got));
        assert_memory_equal(got, ipv4, 4);

        assert_false(nat64_prefix_from_address(&found, want));
        assert_true(nat64_embed(&prefix, well_known, got) &&
                    nat64_prefix_from_address(&found, got));
        assert_memory_equal(&found, &prefix, sizeof prefix);
    }
}

static void private_addresses_need_a_prefix_of_the_networks_own(void **state)
{
    struct network well_known = prefix_of("64:ff9b::/96"), own = prefix_of("2001:db8::/96");
    uint8_t out[16];

    (void)state;
    assert_false(nat64_embed(&well_known, (const uint8_t[]){ 172, 31, 0, 1 }, out));
    assert_true(nat64_embed(&well_known, (const uint8_t[]){ 172, 32, 0, 1 }, out));
    assert_true(nat64_embed(&own, (const uint8_t[]){ 172, 31, 0, 1 }, out));
    assert_false(nat64_embed(&own, (const uint8_t[]){ 127, 0, 0, 1 }, out));
}

static void a_routers_option_is_checked(void **state)
{
    static const char *const refused[] = {
        "2602 0716 20010db8 00010002 00000000", /* no such length code */
        "1902 0711 20010db8 00010002 00000000", /* another option */
        "2602 0711 20010db8 00010002 000000",   /* short */
        "2602 0710 00000000 00000000 0000ffff", /* IPv4-mapped */
        "2602 0711 ff020000 00000000 00000000", /* multicast */
    };
    struct bytes option = from_hex("2602 0711 20010db8 00010002 ffffffff");
    struct network prefix, want = prefix_of("2001:db8:1:2::/64");
    uint32_t lifetime_s;

    (void)state;
    assert_true(nat64_prefix_from_option(&prefix, &lifetime_s, option.data, option.len));
    assert_memory_equal(&prefix, &want, sizeof want);
    assert_int_equal(lifetime_s, 226 * 8);
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        option = from_hex(refused[i]);
        assert_false(nat64_prefix_from_option(&prefix, &lifetime_s, option.data, option.len));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_examples_of_rfc_6052_go_both_ways),
        cmocka_unit_test(private_addresses_need_a_prefix_of_the_networks_own),
        cmocka_unit_test(a_routers_option_is_checked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
