/* What the plugin reads: a reply on the socket, and a shared table with any content. */
#include <string.h>

#include "nss/output.h"
#include "src/host/table.h"
#include "tests/fuzz/fuzz.h"

static void check_name(const char *name)
{
    CHECK(name && doc_host_name_is_valid(doc_text_of(name)));
}

static void check_hostent(const struct hostent *host, size_t address_count)
{
    size_t count = 0;

    check_name(host->h_name);
    for (char **alias = host->h_aliases; *alias; alias++)
        check_name(*alias);
    for (; host->h_addr_list[count]; count++)
        piece_of(host->h_addr_list[count], (size_t)host->h_length);
    CHECK(count == address_count);
}

static void check_tuples(const struct gaih_addrtuple *tuple, size_t address_count)
{
    for (; tuple; tuple = tuple->next, address_count--) {
        CHECK(tuple->family == AF_INET || tuple->family == AF_INET6);
        check_name(tuple->name);
    }
    CHECK(address_count == 0);
}

/* The caller's buffer has any size, and any alignment. */
static void check_output(const struct doc_host_request *request,
                         const struct doc_host_record *record, uint16_t size)
{
    static const uint8_t zeros[2048];
    struct piece buffer = piece_of(zeros, size % 8 + size / 8U % (sizeof zeros - 8));
    bool is_reverse = request->kind == DOC_HOST_BY_ADDRESS;
    size_t count = is_reverse ? 1 : record->ipv4_count + record->ipv6_count;
    struct gaih_addrtuple *tuples = NULL;
    struct hostent host;
    struct output output = { .address = is_reverse ? request->data : NULL,
                             .address_len = is_reverse ? request->len : request->address_len,
                             .buffer = (char *)buffer.bytes + size % 8,
                             .buffer_len = buffer.len - size % 8 };

    output.host = output.address_len > 0 ? &host : NULL;
    output.tuples = output.host ? NULL : &tuples;
    if (!output_write(&output, record, size))
        return;
    if (output.host)
        check_hostent(&host, count);
    else
        check_tuples(tuples, count);
}

static void run_reply(struct doc_reader *input)
{
    uint16_t size = doc_reader_u16(input);
    struct piece asked = take_piece(input);
    struct piece reply = take_rest(input);
    struct doc_host_request request;
    struct doc_host_record record;

    if (!doc_host_request_is_whole(asked.bytes, asked.len) ||
        !doc_host_request_read(&request, asked.bytes, asked.len))
        return;
    if (doc_host_record_read(&record, &request, reply.bytes, reply.len) &&
        record.status == DOC_HOST_FOUND)
        check_output(&request, &record, size);
}

static void make_reply_seeds(void)
{
    static const uint8_t address[16] = { 192, 0, 2, 1 };

    for (size_t i = 0; i < 4; i++) {
        struct doc_host_request request;
        uint8_t bytes[128];
        struct doc_writer w = { bytes, sizeof bytes, 0, false };

        if (i == 3)
            doc_host_request_by_address(&request, address, 4);
        else
            doc_host_request_by_name(&request, "www.example.org", 4 * i * i);
        doc_host_record_begin(&w, DOC_HOST_FOUND, 60);
        doc_host_record_add_name(&w, doc_text_of("cdn.example.org"));
        doc_host_record_add_name(&w, doc_text_of("www.example.org"));
        for (size_t len = 4; i < 3 && len <= 16; len += 12)
            if (doc_host_request_wants(&request, len))
                doc_host_record_add_address(&w, address, len);
        doc_writer_u16(&seed, 4000);
        seed_piece(&request, doc_host_request_len(&request));
        doc_writer_bytes(&seed, bytes, w.len);
        seed_save();
    }
}

/* Each step is a byte for one of these and a name, and then what that needs. */
enum step { PUT, GET, DAMAGE_HEADER, DAMAGE_SLOTS, DAMAGE_RING, STEP_COUNT };
enum { NAME_COUNT = 4, STEPS_MAX = 32 };

static struct doc_host_table table;
static struct doc_host_table_writer writer;
static struct stored {
    size_t name;
    struct piece record;
} stored[STEPS_MAX];
static size_t stored_count;
static bool is_damaged;

static struct doc_host_request request_for(size_t name)
{
    struct doc_host_request request;

    doc_host_request_by_name(&request, &"abcd"[name], 0);
    return request;
}

static void put(size_t name, struct piece record)
{
    struct doc_host_request request = request_for(name);
    struct doc_host_entry entry = { .len = (uint32_t)record.len, .lifetime_s = 1 };

    memcpy(entry.record, record.bytes, record.len);
    doc_host_table_put(&writer, &request, &entry);
    stored[stored_count++] = (struct stored){ name, record };
}

/* A whole table gives the last record of the name. A damaged one gives one of them, or none. */
static void get(size_t name)
{
    struct doc_host_request request = request_for(name);
    struct doc_host_entry entry;
    bool found = doc_host_table_get(&table, &request, 0, &entry);

    for (size_t i = stored_count; i-- > 0;) {
        if (stored[i].name != name)
            continue;
        if (found && piece_is(stored[i].record, entry.record, entry.len))
            return;
        CHECK(is_damaged);
    }
    CHECK(!found);
}

static void damage(enum step step, uint8_t place, uint32_t bits)
{
    _Atomic uint32_t *header[] = { &table.magic, &table.owner, &table.backed, &table.salt[0] };

    is_damaged = true;
    if (step == DAMAGE_HEADER)
        *header[place % COUNT_OF(header)] ^= bits;
    else if (step == DAMAGE_RING)
        table.ring[place] ^= bits;
    for (size_t i = 0; step == DAMAGE_SLOTS && i < DOC_HOST_TABLE_BUCKETS; i++)
        if (table.index[i][0] != 0)
            table.index[i][place % DOC_HOST_TABLE_WAYS] = table.index[i][0] ^ bits;
}

static void run_table(struct doc_reader *input)
{
    static const uint32_t salt[DOC_HOST_TABLE_SALT_WORDS] = { 1 };

    memset(&table, 0, sizeof table);
    writer.table = &table;
    doc_host_table_reset(&writer, 1, 0, salt);
    table.backed = sizeof table;
    stored_count = 0;
    is_damaged = false;
    for (size_t i = 0; i < STEPS_MAX && has_input(input); i++) {
        uint8_t choice = doc_reader_u8(input);
        enum step step = (enum step)(choice % STEP_COUNT);

        if (step == PUT)
            put(choice / STEP_COUNT % NAME_COUNT, take_piece(input));
        else if (step == GET)
            get(choice / STEP_COUNT % NAME_COUNT);
        else
            damage(step, choice / STEP_COUNT, doc_reader_u32(input));
    }
}

static void make_table_seeds(void)
{
    for (unsigned step = DAMAGE_HEADER; step < STEP_COUNT; step++) {
        doc_writer_u8(&seed, PUT);
        seed_piece("any record", 10);
        doc_writer_u8(&seed, GET);
        doc_writer_u8(&seed, (uint8_t)step);
        doc_writer_u32(&seed, 4);
        doc_writer_u8(&seed, GET);
        seed_save();
    }
}

FUZZ_TARGET(nss_reply, run_reply, make_reply_seeds)
FUZZ_TARGET(nss_table, run_table, make_table_seeds)
