/*
 * Firmware that resolves the names typed on its console, under OSCORE or with EDHOC.
 *
 *   host NAME           its IPv6 and IPv4 addresses
 *   resolve TYPE NAME   such as "resolve 16 example.org"
 *   cbor 0|1, cache 0|1, block BYTES, ack MS, timeout MS, path PATH, origin HOST PORT
 *   reset               as waking from deep sleep does
 *
 * Each command ends with a line that gives an enum doc_status and the most stack used so far.
 */
#include <doc/doc.h>
#include <string.h>

#include "board.h"
#include "chip.h"
#include "console.h"
#include "key.h"
#include "slip.h"

/* Anyone can send a refusal, so this reports it and lets the lookup go on. */
static bool on_refusal(void *user, enum doc_status cause)
{
    (void)user;
    console_print_number("refused ", cause);
    console_print("\r\n");
    return false;
}

#ifdef WITH_EDHOC
static struct doc_edhoc_state edhoc_state;
#endif
static struct doc_config config = {
    .port = { .random = board_random, .load = board_load, .save = board_save },
#ifdef WITH_EDHOC
    .edhoc_key = &sensor_key,
    .edhoc_state = &edhoc_state,
#else
    .key = &sensor_key,
    .retained = &board_retained,
#endif
    .on_refusal = on_refusal,
    .block_size = 256, /* so that every response fits slip.c's buffer */
};
static const struct doc_link link = {
    .now_ms = board_now_ms,
    .send = slip_send,
    .receive = slip_receive,
};
static struct doc_client client;
static uint8_t buffer[512];

static void print_record(uint32_t ttl, const uint8_t *data, size_t len)
{
    console_print_number("record ttl ", ttl);
    console_print_hex(" data ", data, len);
    console_print("\r\n");
}

static enum doc_status resolve_host(const char *name)
{
    static struct doc_address addresses[8];
    size_t count = sizeof addresses / sizeof addresses[0];
    enum doc_status status = doc_resolve_host(&client, &link, name, DOC_IPV4 | DOC_IPV6, buffer,
                                              sizeof buffer, addresses, &count);

    for (size_t i = 0; i < count; i++)
        print_record(addresses[i].ttl, addresses[i].bytes, addresses[i].len);
    return status;
}

static enum doc_status resolve(const char *name, uint16_t type)
{
    static uint8_t data[512];
    static struct doc_answer answer;
    struct doc_record record;
    enum doc_status status =
        doc_resolve(&client, &link, name, type, buffer, sizeof buffer, &answer);

    while (doc_answer_next(&answer, data, sizeof data, &record) == DOC_OK)
        print_record(record.ttl, data, record.len);
    return status;
}

static enum doc_status configure(const char *setting)
{
    static uint8_t cache[1024];
    static char path[CONSOLE_WORD_MAX];
    static char origin[CONSOLE_WORD_MAX];

    if (strcmp(setting, "cbor") == 0) {
        config.cbor = console_number() != 0;
    } else if (strcmp(setting, "cache") == 0) {
        config.cache = console_number() != 0 ? cache : NULL;
        config.cache_size = sizeof cache;
    } else if (strcmp(setting, "block") == 0) {
        config.block_size = (uint16_t)console_number();
    } else if (strcmp(setting, "ack") == 0) {
        config.ack_timeout_ms = (uint16_t)console_number();
    } else if (strcmp(setting, "timeout") == 0) {
        config.timeout_ms = console_number();
    } else if (strcmp(setting, "path") == 0) {
        config.path = console_word(path);
    } else if (strcmp(setting, "origin") == 0) {
        config.origin_host = console_word(origin);
        config.origin_port = (uint16_t)console_number();
    } else {
        return DOC_INVALID;
    }
    return doc_client_init(&client, &config);
}

static enum doc_status obey_command(void)
{
    static char word[CONSOLE_WORD_MAX];
    const char *command = console_word(word);

    if (strcmp(command, "reset") == 0)
        chip_reset();
    if (strcmp(command, "host") == 0)
        return resolve_host(console_word(word));
    if (strcmp(command, "resolve") != 0)
        return configure(command);
    uint16_t type = (uint16_t)console_number();
    return resolve(console_word(word), type);
}

int main(void)
{
    for (enum doc_status status = doc_client_init(&client, &config);; status = obey_command()) {
        console_print_number("status ", status);
        console_print_number(" stack ", board_stack_used());
        console_print("\r\n");
    }
}
