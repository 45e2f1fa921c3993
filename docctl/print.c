#include "docctl/print.h"

#include <string.h>

#include "daemon/base/failure.h"
#include "docctl/instance.h"

enum { ERROR_TEXT_MAX = 192 };

void print_records(json_object *answer)
{
    json_object *records = json_get(answer, "records");

    for (size_t i = 0; i < json_count(records); i++) {
        json_object *record = json_at(records, i);
        printf("%-23s %-7" PRId64 " %s %-6s %s%s%s\n", field(record, "name"),
               json_get_int(record, "ttl"), field(record, "class"), field(record, "type"),
               style(STYLE_BOLD), field(record, "data"), style(STYLE_PLAIN));
    }
}

static void print_source(json_object *answer)
{
    const char *upstream = json_get_text(answer, "upstream");

    if (json_text_is(answer, "source", "local"))
        printf("from docd itself");
    else if (json_text_is(answer, "source", "hosts"))
        printf("from the hosts file");
    else if (json_text_is(answer, "source", "upstream"))
        printf("from %s", field(answer, "upstream"));
    else if (upstream)
        printf("from the cache (%s)", upstream);
    else
        printf("from the cache");
}

/* Our own errors say no more than the reason does, and code 0 has nothing but its text. */
static const char *upstream_error(json_object *answer, char *out, size_t cap)
{
    json_object *error = json_get(answer, "extendedError");
    const char *text = field(error, "text");
    bool is_theirs = !json_get(answer, "code") || json_text_is(answer, "code", "server_error");

    out[0] = '\0';
    if (error && is_theirs && strcmp(text, failure_info(FAILURE_SERVER)->summary) != 0)
        text_format(out, cap, " (EDE %" PRId64 "%s%s%s%s)", json_get_int(error, "code"),
                    json_get(error, "name") ? " " : "", field(error, "name"), text[0] ? ", " : "",
                    text);
    return out;
}

void print_provenance(json_object *answer)
{
    print_source(answer);
    if (json_text_is(answer, "source", "stale"))
        printf(", stale because no upstream answers");
    if (json_get_bool(answer, "revalidated"))
        printf(", revalidated");
    if (json_text_is(answer, "protection", "none"))
        printf(", not protected");
    else if (json_get_text(answer, "protection"))
        printf(", protected by %s", field(answer, "protection"));
    if (json_get_bool(answer, "authenticated") && json_get(answer, "upstream"))
        printf(", DNSSEC-validated upstream");
    printf("%s", upstream_error(answer, (char[ERROR_TEXT_MAX]){ 0 }, ERROR_TEXT_MAX));
}

static void print_layers(json_object *layers)
{
    static const char *const names[][2] = {
        { "dtls", "DTLS" },     { "quic", "QUIC" }, { "coap", "CoAP" },
        { "oscore", "OSCORE" }, { "dns", "DNS" },
    };
    const char *sign = "=";

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int64_t bytes = json_get_int(layers, names[i][0]);
        if (bytes == 0)
            continue;
        printf(" %s %s %" PRId64, sign, names[i][1], bytes);
        sign = "+";
    }
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

void print_trace(json_object *answer)
{
    json_object *trace = json_get(answer, "trace");
    int64_t count = (int64_t)json_count(trace);
    int64_t bytes = 0;
    int64_t frames = 0;

    for (size_t i = 0; i < json_count(trace); i++) {
        json_object *datagram = json_at(trace, i);
        int64_t own_frames = json_get_int(datagram, "frames");
        printf("; %7.1f ms %s %-16s %4" PRId64 " B",
               (double)json_get_int(datagram, "elapsedUs") / 1000,
               json_text_is(datagram, "direction", "sent") ? "->" : "<-",
               field(datagram, "summary"), json_get_int(datagram, "bytes"));
        print_layers(json_get(datagram, "layers"));
        printf(", %" PRId64 " frame%s\n", own_frames, plural(own_frames));
        bytes += json_get_int(datagram, "bytes");
        frames += own_frames;
    }
    printf("; %" PRId64 " datagram%s, %" PRId64 " B, %" PRId64 " frame%s of IEEE 802.15.4\n", count,
           plural(count), bytes, frames, plural(frames));
}

const char *outcome_text(json_object *answer)
{
    if (json_text_is(answer, "outcome", "found"))
        return NULL;
    if (json_text_is(answer, "outcome", "no_name"))
        return "no such name";
    if (json_text_is(answer, "outcome", "no_data"))
        return "the name exists, but has no such record";

    static struct error text;

    fail(&text, "%s%s", json_get(answer, "reason") ? field(answer, "reason") : "the lookup failed",
         upstream_error(answer, (char[ERROR_TEXT_MAX]){ 0 }, ERROR_TEXT_MAX));
    return text.text;
}

void print_no_upstream_advice(FILE *out, const char *config_file)
{
    fprintf(out,
            "Only local names resolve until %s names a server, such as:\n\n"
            "    [Upstream]\n"
            "    URI=coap://[2001:db8::1]/\n"
            "    OSCORE=sensor.device.oscore\n\n"
            "\"docctl keygen oscore sensor\" makes the key, and \"docctl discover ADDRESS\" finds\n"
            "the URI. Then run \"systemctl reload %s\".\n",
            config_file, instance_get()->unit);
}

void print_words(const char *label, json_object *words)
{
    if (json_count(words) == 0)
        return;
    printf("  %-12s", label);
    for (size_t i = 0; i < json_count(words); i++)
        printf(" %s", json_object_get_string(json_at(words, i)));
    putchar('\n');
}

void print_unprotected(json_object *reply)
{
    json_object *unprotected = json_get(reply, "unprotected");
    char left[DURATION_TEXT_MAX];

    if (unprotected)
        printf("\n%sAll names go to the servers of %s, unprotected, for another %s.%s\n",
               style(STYLE_BAD), field(unprotected, "interface"),
               duration_text(json_get_int(unprotected, "secondsLeft"), left), style(STYLE_PLAIN));
}
