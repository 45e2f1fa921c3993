/* Configuration and key files. A refusal names the file, and line endings make no difference. */
#include <string.h>

#include "daemon/config/config.h"
#include "tests/fuzz/keys.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"
#include "tests/fuzz/state_file.h"

static void check_reading(const char *name, bool (*load)(const char *, struct error *),
                          struct piece text)
{
    struct doc_writer crlf = message_writer();
    struct error error = { "" };

    file_write(name, text.bytes, text.len);
    bool ok = load(name, &error);

    CHECK(ok || strstr(error.text, name));
    for (size_t i = 0; i < text.len; i++) {
        if (text.bytes[i] == '\r' || text.bytes[i] == 0 || text.bytes[i] > 127)
            return;
        doc_writer_bytes(&crlf, "\r", text.bytes[i] == '\n');
        doc_writer_u8(&crlf, text.bytes[i]);
    }
    file_write(name, crlf.buf, crlf.len);
    CHECK(load(name, &error) == ok);
}

/* Whatever is accepted fails closed: no coap:// without a key or the word that none is wanted. */
static void check_protected(const struct uri *uri, const struct security *security, bool is_proxy)
{
    if (uri->scheme == SCHEME_COAP)
        CHECK(security->oscore.configured || security->edhoc.configured ||
              security->group.configured || security->unprotected || is_proxy);
}

static bool load_config(const char *path, struct error *error)
{
    struct config *config = config_load(path, error);

    if (!config)
        return false;
    for (size_t i = 0; i < config->listener_count; i++)
        check_protected(&config->listeners[i].uri, &config->listeners[i].security,
                        config->listeners[i].proxy_to.count > 0);
    for (size_t i = 0; i < config->upstream_count; i++)
        check_protected(&config->upstreams[i].uri, &config->upstreams[i].security, false);
    config_unref(config);
    return true;
}

static void run_config(struct doc_reader *input)
{
    static bool has_keys;

    if (!has_keys)
        key_files_write();
    has_keys = true;
    check_reading("docd.conf", load_config, take_rest(input));
}

static bool for_upstream;

static bool load_oscore(const char *path, struct error *error)
{
    struct oscore_keys keys = { 0 };
    bool ok = oscore_keys_load(&keys, path, error);

    CHECK(!ok || keys.count > 0);
    for (size_t i = 0; ok && i < keys.count; i++)
        CHECK(!doc_oscore_field_equal(&keys.items[i].context.sender_id,
                                      &keys.items[i].context.recipient_id));
    oscore_keys_fini(&keys);
    return ok;
}

static bool load_psk(const char *path, struct error *error)
{
    struct psk_keys keys = { 0 };
    bool ok = psk_keys_load(&keys, path, error);

    for (size_t i = 0; ok && i < keys.count; i++) {
        CHECK(keys.items[i].key_len > 0 && keys.items[i].key_len <= PSK_KEY_MAX);
        CHECK(psk_keys_find(&keys, keys.items[i].identity) == &keys.items[i]);
    }
    psk_keys_fini(&keys);
    return ok;
}

static bool load_edhoc(const char *path, struct error *error)
{
    struct edhoc_keys keys = { .for_upstream = for_upstream };
    bool ok = edhoc_keys_load(&keys, path, error);

    ok = ok && edhoc_keys_settle(&keys, error);
    CHECK(!ok || keys.count + keys.own_count > 0);
    CHECK(!ok || keys.count == 0 ||
          edhoc_keys_find(&keys, keys.items[0].credential.kid) == &keys.items[0]);
    CHECK(!ok || !for_upstream || keys.has_secret);
    edhoc_keys_fini(&keys);
    return ok;
}

static bool load_group(const char *path, struct error *error)
{
    struct group_keys keys = { .for_upstream = for_upstream };
    bool ok = group_keys_load(&keys, path, error);

    CHECK(!ok || (keys.count == 1 && !keys.items[0].group.server_secret == for_upstream));
    group_keys_fini(&keys);
    return ok;
}

static void run_keys(struct doc_reader *input)
{
    bool (*const loaders[])(const char *, struct error *) = { load_oscore, load_psk, load_edhoc,
                                                              load_group };
    struct piece text = take_rest(input);

    for (size_t i = 0; i < COUNT_OF(loaders); i++) {
        for_upstream = false;
        check_reading("a.key", loaders[i], text);
        for_upstream = true;
        if (loaders[i] == load_edhoc || loaders[i] == load_group)
            check_reading("a.key", loaders[i], text);
    }
    check_state_file(text);
}

/* Each text as it is, and in UTF-16. */
static void seed_texts(const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        seed_text(texts[i]);
        seed_save();
        doc_writer_u16(&seed, 0xfeff);
        for (const char *c = texts[i]; *c; c++)
            doc_writer_u16(&seed, (uint8_t)*c);
        seed_save();
    }
}

static void make_config_seeds(void)
{
    static const char *const texts[] = {
        "[Resolver]\nCacheSize=2M\nTimeout=1min 5s\nServeStale=1d\nMinTTL=30\nFamilies=ipv4\n"
        "Search=a.org \\\n b.org\nNDots=2\nInstance=1/2\nSharedCache=no\nUser=docd\nHostsFile=\n",
        "[Listen]\nURI=coap://[::]:5683/dns\nOSCORE=a.oscore\nAllow=10.0.0.0/8, fd00::/8\n"
        "ProxyTo=coap://192.0.2.1\nTTLMode=subtract\n[Listen]\nURI=dns://127.0.0.1:53\n",
        "[Listen]\nURI=coaps://0.0.0.0\nPSK=a.psk # a comment\nEDHOC=a.edhoc\nGroup=a.group\n",
        "[Upstream]\nURI=\"coap://doc.example/a%20b?c\"\nOSCORE=a.oscore\nAddress=[fe80::1%1]:5\n"
        "Proxy=coap://192.0.2.1\nMethod=GET\nBlockSize=64\nConfirmable=yes\nObserve=a.org\n",
        "[Upstream]\nURI=coaps+tcp://doc.example\nPSK=a.psk\nBootstrap=192.0.2.1\nFormat=cbor\n"
        "[Upstream]\nURI=coap://[2001:db8::1]\nUnprotected=yes\nDomains=lan\n",
    };

    seed_texts(texts, COUNT_OF(texts));
}

static void make_key_seeds(void)
{
    static const char *const texts[] = {
        GATEWAY_KEY_FILE,
        GATEWAY_KEY_FILE "master_salt,hex,\"9e7c\"\nid_context,hex,\"37\"\n# a comment\n"
                         "replay_window,integer,32\naead_alg,integer,10\nrfc8613_b_2,bool,false\n",
        PSK_FILE "other:0x101112131415161718191a1b1c1d1e1f\n",
    };

    seed_texts(texts, COUNT_OF(texts));
    seed_state_files();
    for (enum end end = DEVICE; end <= GATEWAY; end++) {
        seed_text(edhoc_key_file(end));
        seed_save();
        seed_text(group_key_file(end));
        seed_save();
    }
}

FUZZ_TARGET(config, run_config, make_config_seeds)
FUZZ_TARGET(keys, run_keys, make_key_seeds)
