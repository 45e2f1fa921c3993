/* Lists of domains, in the formats that people download. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/config/name_list.h"
#include "src/dns/name.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/support.h"

static bool covers(const struct name_list *list, const char *text)
{
    uint8_t name[DOC_DNS_NAME_MAX];

    assert_true(doc_dns_name_from_text(name, text) > 0);
    return name_list_covers(list, name);
}

static struct name_list load(enum name_list_kind kind, const char *text)
{
    struct name_list list = { 0 };
    struct error error;

    scratch_write("list", text);
    if (!name_list_load(&list, kind, "list", &error))
        fail_msg("%s: %s", text, error.text);
    return list;
}

static void each_format_names_a_domain_and_all_below_it(void **state)
{
    static const char *const files[] = {
        "ads.example",
        "\xef\xbb\xbf# Title: a list\r\n\r\n  ADS.Example.  # why\r\n",
        "\"ads.example\"\n",
        "*.ads.example\n",
        ".ads.example\n",
        "127.0.0.1 localhost localhost.localdomain\n0.0.0.0\tbroadcasthost ads.example\n",
        "fe80::1%lo0 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0 ads.example\n",
        "::\tlocal ads.example#why\n",
        "[Adblock Plus 2.0]\n! Title: a list\n||ads.example^\n",
        "||ads.example^$important\n",
        "address=/ads.example/0.0.0.0\n",
        "address=/ads.example/#\n",
        "local=/ads.example/\n",
        "server=/ads.example/\n",
        "server:\nlocal-zone: \"ads.example.\" always_nxdomain\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct name_list list = load(NAMES_BLOCKED, files[i]);

        if (list.count != 1 || !covers(&list, "ads.example") || !covers(&list, "a.b.ads.example"))
            fail_msg("%s", files[i]);
        assert_false(covers(&list, "example") || covers(&list, "bads.example") ||
                     covers(&list, "ads.example.org") || covers(&list, "x\\.ads.example") ||
                     covers(&list, "."));
        name_list_fini(&list);
    }
}

static void what_means_less_than_a_domain_is_not_taken_for_one(void **state)
{
    static const char *const lines[] = {
        "a.example##.banner",
        "||a.example^$third-party",
        "||a.example/ads^",
        "||a*.example^",
        "server=/a.example/192.0.2.1",
        "address=/a.example/b.example/",
        "https://a.example/",
        "see a.example",
        "m\xc3\xbcnchen.example",
        "a..example",
        "192.0.2.1",
        ".",
        "*",
        "*.",
    };
    struct name_list list = { 0 };
    char line[64];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        text_format(line, sizeof line, "%s", lines[i]);
        if (name_list_add_line(&list, NAMES_BLOCKED, line) != NAME_LINE_UNUSABLE || list.count > 0)
            fail_msg("%s", lines[i]);
    }
}

static void an_exception_lets_names_pass_in_either_kind_of_list(void **state)
{
    struct name_list blocked = load(NAMES_BLOCKED, "||example^\n@@||ok.example^\n||x.ok.example^");
    struct name_list allowed = load(NAMES_ALLOWED, "@@||ok.example^");

    (void)state;
    assert_true(covers(&blocked, "ads.example"));
    assert_false(covers(&blocked, "ok.example") || covers(&blocked, "x.ok.example"));
    assert_true(covers(&allowed, "www.ok.example"));
    name_list_fini(&blocked);
    name_list_fini(&allowed);
}

static void a_bad_line_is_skipped_but_an_error_page_is_refused(void **state)
{
    struct name_list list = load(NAMES_BLOCKED, "a.example\n<br>\nb.example");
    struct error error;

    (void)state;
    assert_int_equal(list.count, 2);
    scratch_write("page", "\n404: Not Found\n");
    assert_false(name_list_load(&list, NAMES_BLOCKED, "page", &error));
    assert_non_null(strstr(error.text, "page:2: this is no list of domains"));
    name_list_fini(&list);
}

static void a_large_list_keeps_every_name_and_no_other(void **state)
{
    enum { COUNT = 50000 };
    struct name_list list = { 0 };
    char line[64];

    (void)state;
    for (unsigned i = 0; i < 2 * COUNT; i++) {
        text_format(line, sizeof line, "h%u.example", i % COUNT);
        assert_int_equal(name_list_add_line(&list, NAMES_BLOCKED, line), NAME_LINE_READ);
    }
    assert_int_equal(list.count, COUNT);
    for (unsigned i = 0; i < 2 * COUNT; i++) {
        text_format(line, sizeof line, "www.h%u.example", i);
        assert_int_equal(covers(&list, line), i < COUNT);
    }
    name_list_fini(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_format_names_a_domain_and_all_below_it),
        cmocka_unit_test(what_means_less_than_a_domain_is_not_taken_for_one),
        scratch_test(an_exception_lets_names_pass_in_either_kind_of_list),
        scratch_test(a_bad_line_is_skipped_but_an_error_page_is_refused),
        cmocka_unit_test(a_large_list_keeps_every_name_and_no_other),
    };

    log_set_level(LOG_CRIT);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
