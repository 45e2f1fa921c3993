/* Which lines of a hosts file, and which built-in names, answer a request. */
#include "tests/unit/support/support.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "src/host/local.h"

static const char file[] = "192.0.2.1 web www WEB bad!name\n"
                           "192.0.2.1 web again\n"
                           "2001:db8::1 web six\n"
                           "192.0.2.2 !\n"
                           "192.0.2.2 second\n"
                           "no-address web\n"
                           "127.0.1.1 own alias\n"
                           "127.0.0.9 blocked\n"
                           "192.0.2.3 localhost four\n";

static struct doc_host_request request_for(const char *asked, size_t address_len)
{
    struct doc_host_request request;
    uint8_t address[16];
    bool is_ipv6 = strchr(asked, ':');

    if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, asked, address) == 1)
        doc_host_request_by_address(&request, address, is_ipv6 ? 16 : 4);
    else
        assert_true(doc_host_request_by_name(&request, asked, address_len));
    return request;
}

/* The record's items, each after a space; "no data"; or "" if the answer is not local. */
static const char *answer(struct doc_host_local local, const char *hosts)
{
    static uint8_t buf[DOC_HOSTS_RECORD_MAX];
    static char text[512];
    struct doc_writer out = { (uint8_t *)text, sizeof text, 0, false };
    struct doc_text rest = doc_text_of(hosts);
    struct doc_host_record record;

    local.record = (struct doc_writer){ buf, sizeof buf, 0, false };
    for (struct doc_text line; doc_text_next_line(&rest, &line);)
        if (!doc_host_local_offer(&local, line))
            break;
    if (!doc_host_local_finish(&local))
        return "";
    assert_true(doc_host_record_read(&record, local.request, buf, local.record.len));
    for (struct doc_host_item item; doc_host_record_next(&record.items, &item);) {
        char address[INET6_ADDRSTRLEN];

        if (item.address_len > 0)
            item.name = doc_text_of(inet_ntop(item.address_len == 4 ? AF_INET : AF_INET6,
                                              item.address, address, sizeof address));
        doc_writer_u8(&out, ' ');
        doc_writer_bytes(&out, item.name.at, item.name.len);
    }
    doc_writer_u8(&out, 0);
    return record.status == DOC_HOST_FOUND ? text + 1 : "no data";
}

static void local_answers(void **state)
{
    static const struct {
        const char *asked;
        size_t address_len;
        bool for_device;
        const char *hosts, *want;
    } cases[] = {
        { "Web.", 0, false, file, "192.0.2.1 web www again 2001:db8::1 six" },
        { "web", 16, true, file, "2001:db8::1 web six" },
        { "four", 16, false, file, "no data" },
        { "bad!name", 0, false, file, "" },
        { "192.0.2.1", 0, false, file, "web www" },
        { "::ffff:192.0.2.2", 0, false, file, "second" },
        { "2001:db8::2", 0, false, file, "" },
        { "localhost", 4, false, file, "localhost 127.0.0.1" },
        { "a.localhost", 16, false, file, "localhost ::1" },
        { "notlocalhost", 0, false, file, "" },
        { "::1", 0, false, file, "localhost" },
        { "own", 4, false, file, "127.0.1.1 own alias" },
        { "own", 0, false, "", "own 127.0.0.2 ::1" },
        { "127.0.0.2", 0, false, "", "own" },
        { "own", 0, true, file, "" },
        { "alias", 0, true, file, "" },
        { "127.0.0.2", 0, true, "", "localhost" },
        { "blocked", 0, true, file, "127.0.0.9 blocked" },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct doc_host_request request = request_for(cases[i].asked, cases[i].address_len);
        struct doc_host_local local = { .request = &request,
                                        .own_name = "own",
                                        .for_device = cases[i].for_device };
        const char *got = answer(local, cases[i].hosts);

        if (strcmp(got, cases[i].want) != 0)
            fail_msg("%s: got \"%s\"", cases[i].asked, got);
    }
}

static void one_name_takes_a_bounded_number_of_lines_and_aliases(void **state)
{
    static uint8_t buf[DOC_HOSTS_RECORD_MAX];
    struct doc_host_request request = request_for("web", 0);
    struct doc_host_local local = { &request, "own", .record = { buf, sizeof buf, 0, false } };
    struct doc_host_record record;

    (void)state;
    for (int i = 1; i <= DOC_HOSTS_LINES_MAX; i++) {
        char line[64];

        snprintf(line, sizeof line, "2001:db8::%d web alias%d", i, i);
        assert_int_equal(doc_host_local_offer(&local, doc_text_of(line)), i < DOC_HOSTS_LINES_MAX);
    }
    assert_true(doc_host_record_read(&record, &request, buf, local.record.len));
    assert_int_equal(record.ipv6_count, DOC_HOSTS_LINES_MAX);
    assert_int_equal(record.name_count, DOC_HOSTS_NAMES_MAX);
}

static void malformed_requests_are_refused(void **state)
{
    static const char *const refused[] = { "010000",          "01000002 61",      "02000001 61",
                                           "01020001 61",     "01000501 61",      "01000002 6100",
                                           "01010003 010203", "01010404 01020304" };
    struct doc_host_request request;

    (void)state;
    for (size_t i = 0; i < sizeof refused / sizeof refused[0]; i++) {
        struct bytes wire = from_hex(refused[i]);

        if (doc_host_request_read(&request, wire.data, wire.len))
            fail_msg("%s", refused[i]);
    }
    assert_true(doc_host_request_read(&request, from_hex("01010004 01020304").data, 8));
    assert_true(doc_host_request_read(&request, from_hex("01001001 61").data, 5));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(local_answers),
        cmocka_unit_test(one_name_takes_a_bounded_number_of_lines_and_aliases),
        cmocka_unit_test(malformed_requests_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
