/* A hosts file: the daemon's index and the plugin's plain scan give the same, valid record. */
#include <stdlib.h>
#include <string.h>

#include "daemon/resolve/host_search.h"
#include "daemon/resolve/local_hosts.h"
#include "tests/fuzz/fuzz.h"

enum { LINES_ASKED_MAX = 6 };

/* Empty if the name is not local. */
static struct piece answer(const struct doc_host_request *request, const struct hosts *hosts,
                           struct doc_text text)
{
    static uint8_t buf[DOC_HOSTS_RECORD_MAX];
    struct doc_host_local local = { request, "own", .record = { buf, sizeof buf, 0, false } };

    if (hosts)
        hosts_offer(hosts, &local);
    for (struct doc_text line; !hosts && doc_text_next_line(&text, &line);)
        if (!doc_host_local_offer(&local, line))
            break;
    return piece_of(buf, doc_host_local_finish(&local) ? local.record.len : 0);
}

static void compare(const struct doc_host_request *request, const struct hosts *hosts,
                    struct doc_text text)
{
    struct piece indexed = answer(request, hosts, text);
    struct doc_host_record record;

    CHECK(piece_is(answer(request, NULL, text), indexed.bytes, indexed.len));
    CHECK(indexed.len == 0 || doc_host_record_read(&record, request, indexed.bytes, indexed.len));
}

static void ask_about(struct doc_text words, const struct hosts *hosts, struct doc_text text)
{
    struct doc_host_request request;
    struct doc_hosts_line line;
    struct doc_text name;
    char string[DOC_HOST_NAME_MAX + 1];

    if (!doc_hosts_line_read(&line, words))
        return;
    doc_host_request_by_address(&request, line.address, line.address_len);
    compare(&request, hosts, text);
    for (size_t i = 0; i < 3 && doc_hosts_next_name(&line.names, &name); i++)
        if (doc_text_copy(string, sizeof string, name) &&
            doc_host_request_by_name(&request, string, 4 * i * i))
            compare(&request, hosts, text);
}

static void run(struct doc_reader *input)
{
    struct piece file = take_rest(input);
    char *owned = calloc(file.len + 1, 1);

    CHECK(owned);
    struct hosts *hosts = hosts_new("hosts", memcpy(owned, file.bytes, file.len), file.len);
    struct doc_text text = doc_text_clean((char *)file.bytes, file.len);
    struct doc_text rest = text;
    struct doc_text line;

    CHECK(hosts);
    for (size_t i = 0; i < LINES_ASKED_MAX && doc_text_next_line(&rest, &line); i++)
        ask_about(line, hosts, text);
    hosts_free(hosts);
}

static void make_seeds(void)
{
    seed_text("127.0.0.1 localhost own a.localhost\n::1\tlocalhost ip6-localhost # a comment\n");
    seed_save();
    seed_text("\xef\xbb\xbf"
              "192.0.2.1 A.example. a\r\n2001:db8::1 b a\r::ffff:192.0.2.1\xc2\xa0z");
    seed_save();
    seed_text("0.0.0.0 ads\r\nfe80::1%lo ads\r\n");
    seed_save();
}

/* A resolv.conf gives a bounded list of valid names to try. */
static void run_resolv_conf(struct doc_reader *input)
{
    struct piece file = take_rest(input);
    struct search search = { 0 };
    struct candidates candidates;

    CHECK(search_parse(&search, "resolv.conf", doc_text_clean((char *)file.bytes, file.len)));
    CHECK(search.domains.count <= SEARCH_DOMAINS_MAX && search.ndots <= SEARCH_NDOTS_MAX);
    CHECK(search_expand(&search, (const uint8_t *)"\3www", &candidates));
    for (size_t i = 0; i < candidates.names.count; i++) {
        struct doc_reader name = { candidates.names.items[i], DOC_DNS_NAME_MAX, 0, false };

        CHECK(doc_dns_name_read(&name, NULL) > 0);
    }
    free(candidates.names.items);
    search_fini(&search);
}

static void make_resolv_conf_seeds(void)
{
    seed_text("domain lan\nsearch a.example b.example. ; a comment\noptions no-tld-query no-aaaa "
              "ndots:2\n");
    seed_save();
}

FUZZ_TARGET(hosts, run, make_seeds)
FUZZ_TARGET(resolv_conf, run_resolv_conf, make_resolv_conf_seeds)
