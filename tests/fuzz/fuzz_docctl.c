/*
 * docctl discover and query against servers that may say anything, and doctor's reading of
 * nsswitch.conf and resolv.conf. All output is printable, and JSON is valid. A section that
 * discover prints has only the lines that docctl means to write.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/text/encode.h"
#include "docctl/checks.h"
#include "docctl/verbs.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"

int __wrap_sd_event_run(sd_event *event, uint64_t wait_us);
FILE *__real_fopen64(const char *path, const char *mode);
FILE *__wrap_fopen64(const char *path, const char *mode);

/* The first byte picks one of these, and whether with --json. Then come the servers' responses. */
enum task { BY_ADDRESS, BY_NAME, QUERY_HOST, QUERY_TYPE, DOCTOR, TASK_COUNT };

static struct world {
    struct doc_reader *input;
    struct piece request; /* the last CoAP one, until it is answered */
    size_t place;
    struct piece system_file;
} world;

bool loop_init(struct error *error)
{
    (void)error;
    return true;
}

void loop_fini(void)
{
}

sd_event *loop_get(void)
{
    return NULL;
}

static void on_sent(size_t place, const struct address *to, struct piece datagram)
{
    (void)to;
    world.place = place;
    world.request = datagram;
}

/* Wherever docctl waits for the network, the input answers. */
int __wrap_sd_event_run(sd_event *event, uint64_t wait_us)
{
    struct piece request = world.request;

    (void)event;
    (void)wait_us;
    world.request.len = 0;
    if (request.len > 0 && has_input(world.input))
        session_deliver(world.place, addressed_to(request, take_piece(world.input)));
    else if (upstream_oldest_query().len > 0 && has_input(world.input))
        upstream_answer_from(world.input);
    else
        clock_advance(has_input(world.input) ? 10 : 5000);
    return 1;
}

FILE *__wrap_fopen64(const char *path, const char *mode)
{
    if (world.system_file.len > 0 && strncmp(path, "/etc/", 5) == 0)
        return fmemopen(world.system_file.bytes, world.system_file.len, "r");
    return __real_fopen64(path, mode);
}

static void run_verb(const struct verb *verb, const char *arguments, bool as_json)
{
    char line[256], *words[16], *rest = line;
    int count = 0;
    struct command command;
    struct error error;

    text_format(line, sizeof line, "docctl %s%s", arguments, as_json ? " --json" : "");
    while ((words[count] = strsep(&rest, " ")))
        count++;
    CHECK(command_parse(&command, count, words, &error));
    verb->run(&command);
}

static void run_doctor(bool as_json)
{
    struct doctor doctor = { .as_json = as_json, .check = "files" };

    world.system_file = take_rest(world.input);
    if (world.system_file.len > 0) {
        check_nsswitch(&doctor);
        check_resolv_conf(&doctor);
    }
    world.system_file.len = 0;
}

static void run_task(enum task task, bool as_json)
{
    char arguments[128];

    if (task == QUERY_TYPE)
        text_format(arguments, sizeof arguments, "@dns://192.0.2.53 www.example.org -t %u",
                    doc_reader_u16(world.input));
    if (task == BY_ADDRESS)
        run_verb(&verb_discover, "192.0.2.9", as_json);
    else if (task == BY_NAME)
        run_verb(&verb_discover, "example.org --bootstrap 192.0.2.53", as_json);
    else if (task == QUERY_HOST)
        run_verb(&verb_query, "@dns://192.0.2.53 www.example.org 192.0.2.1", as_json);
    else if (task == QUERY_TYPE)
        run_verb(&verb_query, arguments, as_json);
    else
        run_doctor(as_json);
}

static void check_json_line(const char *line)
{
    json_object *object = json_parse_object(line, 8);

    CHECK(object);
    json_object_put(object);
}

static void check_section_line(const char *line)
{
    struct address address;
    struct error error;
    struct uri uri;

    if (strncmp(line, "URI=", 4) == 0)
        CHECK(uri_parse(&uri, line + 4, &error) && !strpbrk(line, " #;\"'\\"));
    else if (strncmp(line, "Address=", 8) == 0)
        CHECK(address_parse(&address, line + 8, 1));
    else
        CHECK(line[0] == '#' || strcmp(line, "[Upstream]") == 0 ||
              strcmp(line, "Bootstrap=192.0.2.53") == 0);
}

static void check_lines(struct text *output, void (*check)(const char *line))
{
    char *text = text_close(output, true), *rest = NULL;

    CHECK(text && strlen(text) == output->len);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        CHECK(is_printable(line));
        if (check)
            check(line);
    }
    free(text);
}

static void run(struct doc_reader *input)
{
    uint8_t choice = doc_reader_u8(input);
    enum task task = (enum task)(choice / 2 % TASK_COUNT);
    bool as_json = choice % 2, prints_sections = task == BY_ADDRESS || task == BY_NAME;
    FILE *real_out = stdout, *real_errors = stderr;
    struct text out, errors;

    world = (struct world){ .input = input };
    system_reset();
    sessions_reset();
    on_session_sent = on_sent;
    CHECK(text_open(&out) && text_open(&errors) && setenv("NO_COLOR", "1", 1) == 0);
    stdout = out.out;
    stderr = errors.out;
    run_task(task, as_json);
    stdout = real_out;
    stderr = real_errors;
    CHECK(!has_timers());
    check_lines(&errors, NULL);
    if (as_json)
        check_lines(&out, check_json_line);
    else
        check_lines(&out, prints_sections ? check_section_line : NULL);
}

/* A challenge, and the list of resources in blocks. */
static void seed_links(uint8_t szx)
{
    static const char links[] =
        "</dns>;rt=\"core.dns x\";ct=\"553 53\", <a%20b?c>;rt=core.dns,"
        "<coaps://doc.example:5/>;title=\"\\\"\";rt=core.dns,<//[::1]>;rt=core.dns";
    struct doc_representation content = { (const uint8_t *)links, sizeof links - 1, DOC_FORMAT_LINK,
                                          60, "tag" };

    seed_coap_response(doc_response_challenge((const uint8_t *)"an echo"));
    for (struct doc_selection s = { .block2.szx = szx }; doc_block_offset(&s.block2) < content.len;
         s.block2.number++)
        seed_coap_response(doc_response_select(&s, &content));
}

static void seed_task(enum task task, bool as_json)
{
    doc_writer_u8(&seed, (uint8_t)(2 * task + as_json));
}

/* The answer to _dns.example.org, with one record. */
static void seed_svcb(const void *data, size_t len)
{
    static const uint8_t head[] = { 0,    0,  0x81, 0x80,         0, 1, 0, 1, 0, 0, 0, 0,
                                    0xc0, 12, 0,    DOC_DNS_SVCB, 0, 1, 0, 0, 0, 9 };

    doc_writer_u8(&seed, ANSWER_GIVEN);
    doc_writer_u8(&seed, (uint8_t)(sizeof head + 2 + len));
    doc_writer_bytes(&seed, head, sizeof head);
    doc_writer_u16(&seed, (uint16_t)len);
    doc_writer_bytes(&seed, data, len);
}

static void seed_discovery(bool as_json)
{
    static const char alias[] = "\0\0\1a\3org",
                      service[] = "\0\1\3doc\3org\0\0\0\0\2\0\1\0\1\0\10\2co\4coap\0\3\0\2\26\64\0"
                                  "\4\0\4\300\0\2\1\0\12\0\4\3dns";
    static const uint8_t no_records[] = { ANSWER_MADE, 0, 9 }, addresses[] = { ANSWER_MADE, 2, 9 };

    seed_task(BY_ADDRESS, as_json);
    seed_links(as_json ? 2 : DOC_COAP_SZX_MAX);
    seed_save();
    seed_task(BY_NAME, as_json);
    seed_svcb(alias, sizeof alias);
    seed_svcb(service, sizeof service - 1);
    seed_save();
    seed_task(BY_NAME, as_json);
    doc_writer_bytes(&seed, no_records, sizeof no_records);
    doc_writer_bytes(&seed, addresses, sizeof addresses);
    doc_writer_bytes(&seed, no_records, sizeof no_records);
    seed_links(DOC_COAP_SZX_MAX);
    seed_save();
}

static void make_seeds(void)
{
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        seed_task(QUERY_TYPE, i % 2);
        doc_writer_u16(&seed, sample_question(i).type);
        upstream_seed_sample(i);
        seed_save();
    }
    for (int as_json = 0; as_json < 2; as_json++) {
        seed_discovery(as_json);
        seed_task(QUERY_HOST, as_json);
        for (size_t i = 1; i <= 3; i++)
            upstream_seed_sample(i);
        seed_save();
        seed_task(DOCTOR, as_json);
        seed_text("hosts: files doc [!UNAVAIL=return NOTFOUND = continue] resolve dns # a\n"
                  "nameserver fe80::1%1\n");
        seed_save();
    }
}

FUZZ_TARGET(docctl, run, make_seeds)
