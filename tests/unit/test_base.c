#include "tests/unit/support/support.h"

#include "daemon/base/address.h"
#include "daemon/base/table.h"

static void networks_hold_their_addresses(void **state)
{
    static const struct {
        const char *network, *address;
        bool want;
    } cases[] = {
        { "172.16.0.0/12", "172.31.255.255", true },
        { "172.16.0.0/12", "172.32.0.0", false },
        { "172.16.0.0/12", "::ffff:172.16.0.1", true },
        { "192.0.2.1", "192.0.2.2", false },
        { "0.0.0.0/0", "192.0.2.1", true },
        { "0.0.0.0/0", "2001:db8::1", false },
        { "::/0", "192.0.2.1", false },
        { "fe80::/10", "fe80::1%1", true },
    };
    static const char *const bad[] = {
        "", "10/8", "10.0.0.0/33", "::/129", "::/", "::/-1", "::%1"
    };
    struct network network;
    struct address address;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(network_parse(&network, cases[i].network));
        assert_true(address_parse(&address, cases[i].address, 53));
        if (networks_contain(&network, 1, &address) != cases[i].want)
            fail_msg("%s in %s", cases[i].address, cases[i].network);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(network_parse(&network, bad[i]));
}

static void escaping_never_cuts_an_escape(void **state)
{
    char out[8];

    (void)state;
    text_escape(out, sizeof out, "a\nb\033c", 5);
    assert_string_equal(out, "a\\010b");
}

static void table_keeps_its_nodes_as_it_grows(void **state)
{
    static struct table_node nodes[1000];
    struct table table = { 0 };

    (void)state;
    assert_null(table_first(&table, 1));
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        assert_true(table_insert(&table, &nodes[i], i / 2));
    for (size_t i = 0; i < COUNT_OF(nodes); i += 2) {
        assert_non_null(table_next(table_first(&table, i / 2)));
        table_remove(&table, &nodes[i]);
        assert_ptr_equal(table_first(&table, i / 2), &nodes[i + 1]);
        assert_null(table_next(&nodes[i + 1]));
    }
    table_fini(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(networks_hold_their_addresses),
        cmocka_unit_test(escaping_never_cuts_an_escape),
        cmocka_unit_test(table_keeps_its_nodes_as_it_grows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
