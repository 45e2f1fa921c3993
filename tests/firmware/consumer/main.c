/* Prints the first datagram of a lookup, protected if the library can, and whether it has CBOR. */
#include <doc/doc.h>
#include <stdio.h>
#include <string.h>

/* These do for a test whose output never changes. A device needs the real things. */
static uint8_t slots[2][DOC_SLOT_LEN];

static bool zeros(void *user, uint8_t *out, size_t len)
{
    (void)user;
    memset(out, 0, len);
    return true;
}

static bool load(void *user, unsigned slot, uint8_t *out)
{
    (void)user;
    memcpy(out, slots[slot], DOC_SLOT_LEN);
    return true;
}

static bool save(void *user, unsigned slot, const uint8_t *bytes)
{
    (void)user;
    memcpy(slots[slot], bytes, DOC_SLOT_LEN);
    return true;
}

int main(void)
{
    struct doc_key key = { .master_secret = { "0123456789abcdef", 16 }, .sender_id = { "d", 1 } };
    struct doc_config config = { .port = { .random = zeros, .load = load, .save = save },
                                 .key = &key };
    struct doc_client client;
    struct doc_lookup lookup;
    uint8_t buffer[128];
    const uint8_t *datagram;

    if (doc_client_init(&client, &config) == DOC_UNSUPPORTED) {
        config.key = NULL;
        config.without_oscore = true;
        doc_client_init(&client, &config);
    }
    doc_lookup_start(&client, &lookup, 0, "a.test", DOC_TYPE_A, buffer, sizeof buffer);
    for (size_t len = doc_client_poll(&client, 0, &datagram); len > 0; len--)
        printf("%02x", *datagram++);
    config.cbor = true;
    puts(doc_client_init(&client, &config) == DOC_UNSUPPORTED ? " classic" : " cbor");
    return 0;
}
