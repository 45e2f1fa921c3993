#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/keys/keys.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/support.h"

/* The client of RFC 8613 Appendix C.1. */
#define SECRET "master_secret,hex,\"0102030405060708090a0b0c0d0e0f10\"\n"
#define SALT "master_salt,hex,\"9e7ca92223786340\"\n"
#define IDS "sender_id,hex,\"\"\nrecipient_id,hex,\"01\"\n"
#define KEY SECRET SALT IDS
#define KEY_FOR(id) SECRET "sender_id,hex,\"\"\nrecipient_id,hex," id "\n"

static struct oscore_keys load_oscore(const char *path)
{
    struct oscore_keys keys = { 0 };
    struct error error;

    if (!oscore_keys_load(&keys, path, &error))
        fail_msg("%s", error.text);
    return keys;
}

static void every_spelling_gives_the_key_of_the_rfc(void **state)
{
    static const char *const cases[] = {
        KEY,
        IDS "# note\n\n" SALT SECRET,
        "\xef\xbb\xbf Master_Secret , HEX , 0x0102030405060708090A0B0C0D0E0F10 # note\r\n"
        "master_salt,hex,'9e 7c a9 22 23 78 63 40'\r\nsender_id,ascii,\r\nrecipient_id,hex,01",
        KEY "replay_window,integer,32\naead_alg,integer,10\nhkdf_alg,integer,-10\n"
            "ssn_freq,integer,1\nrfc8613_b_1_2,bool,true\nrfc8613_b_2,bool,false\n",
        KEY "aead_alg,text,\"AES-CCM-16-64-128\"\nhkdf_alg,text,direct+HKDF-SHA-256\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_write("k", cases[i]);
        struct oscore_keys keys = load_oscore("k");

        assert_int_equal(keys.count, 1);
        assert_bytes(keys.items->context.sender_key, DOC_AEAD_KEY_LEN,
                     from_hex("f0910ed7295e6ad4b54fc793154302ff"));
        assert_bytes(keys.items->context.recipient_key, DOC_AEAD_KEY_LEN,
                     from_hex("ffb14e093c94c9cac9471648b4f98710"));
        oscore_keys_fini(&keys);
    }
}

static void a_server_file_may_have_several_recipients(void **state)
{
    (void)state;
    scratch_write("k", "recipient_id,ascii,\"a, #b\"\n" KEY "id_context,hex,37cbf3210017a2d3\n");
    struct oscore_keys keys = load_oscore("k");

    assert_int_equal(keys.count, 2);
    assert_bytes(keys.items[0].context.recipient_key, DOC_AEAD_KEY_LEN,
                 from_hex("e39a0c7c77b43f03b4b39ab9a268699f")); /* Appendix C.3 */
    assert_memory_equal(keys.items[1].context.recipient_id.bytes, "a, #b", 5);
    oscore_keys_fini(&keys);
}

static void mistakes_are_named_without_the_secret(void **state)
{
    static const struct {
        bool is_psk;
        const char *text, *cause;
    } cases[] = {
        { false, "", "k: master_secret is missing" },
        { false, SECRET "sender_id,hex,01", "k: recipient_id is missing" },
        { false, "0102030405", "k:1: expected keyword,encoding,value" },
        { false, "0102030405,hex,01", "k:1: unknown keyword" },
        { false, "mastersecret,hex,0102030405", "did you mean master_secret?" },
        { false, "master_secret,0102030405,", "hex or ascii" },
        { false, "master_secret,hex,01020304050", "odd number" },
        { false, "master_secret,hex,\"0102030405", "not a hex digit" },
        { false, "master_secret,ascii,\"0102030405", "stray quote" },
        { false, "master_secret,hex,\"\"", "is empty" },
        { false, KEY SECRET, "k:5: master_secret is given twice" },
        { false, "sender_id,hex,0102030405060708", "longer than 7 bytes" },
        { false, SECRET "sender_id,hex,01\nrecipient_id,hex,01", "must differ" },
        { false, KEY "aead_alg,integer,11", "k:5: aead_alg: only AES-CCM-16-64-128" },
        { false, KEY "hkdf_alg,text,direct+HKDF-SHA-512", "only direct+HKDF-SHA-256" },
        { false, KEY "rfc8613_b_2,bool,true", "only false" },
        { true, "# nothing\n", "k: there is no identity:hexkey" },
        { true, "a:00\n0102030405", "k:2: expected identity:hexkey" },
        { true, ":0102030405", "the identity must" },
        { true, "a:01:02:03:04", "without colons" },
        { true, "a:", "is empty" },
        { true, "a:0102030405xy", "not a hex digit" },
        { true, "a:0102030405\na:00", "both have the identity \"a\"" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct oscore_keys oscore = { 0 };
        struct psk_keys psk = { 0 };
        struct error error = { "" };

        scratch_write("k", cases[i].text);
        bool ok = cases[i].is_psk ? psk_keys_load(&psk, "k", &error)
                                  : oscore_keys_load(&oscore, "k", &error);
        if (ok || !strstr(error.text, cases[i].cause) || strstr(error.text, "020304"))
            fail_msg("%s: got \"%s\"", cases[i].text, error.text);
        oscore_keys_fini(&oscore);
        psk_keys_fini(&psk);
    }
}

static void a_folder_may_hold_other_things(void **state)
{
    static const char *const strays[] = {
        "d/a.device.oscore", "d/a.gateway.oscore~", "d/.a.gateway.oscore.swp", "d/#a.oscore#",
        "d/a.oscore.off",    "d/a.conf.bak",        "d/a.conf.dpkg-old",       "d/old/a.oscore",
    };
    struct oscore_keys device = { .for_upstream = true };
    struct psk_keys psk = { 0 };
    struct error error;

    (void)state;
    scratch_write("d/a.gateway.oscore", KEY_FOR("01"));
    scratch_write("d/libcoap.conf", KEY_FOR("02"));
    scratch_write("d/a.gateway.psk", "a:00\n");
    scratch_write("d/keys.txt", "urn:b:0001020304050607\r\n");
    scratch_write("d/README", "rack: 12\nOne key, one device.\n");
    scratch_write_bytes("d/photo", "\0\1", 2);
    assert_int_equal(mkfifo("d/pipe.oscore", 0600), 0);
    for (size_t i = 0; i < COUNT_OF(strays); i++)
        scratch_write(strays[i], KEY_FOR("03"));

    struct oscore_keys keys = load_oscore("d");
    assert_int_equal(keys.count, 2);
    assert_string_equal(keys.items[1].path, "d/libcoap.conf");
    assert_true(oscore_keys_load(&device, "d", &error) && device.count == 2);
    assert_string_equal(device.items[1].path, "d/a.device.oscore");
    assert_true(psk_keys_load(&psk, "d/", &error) && psk.count == 2);
    assert_int_equal(psk_keys_find(&psk, "urn:b")->key_len, 8);
    assert_null(psk_keys_find(&psk, "rack"));
    oscore_keys_fini(&keys);
    oscore_keys_fini(&device);
    psk_keys_fini(&psk);
}

static void an_empty_folder_is_not_the_same_as_none(void **state)
{
    (void)state;
    struct oscore_keys keys = load_oscore(".");

    assert_true(keys.configured && keys.count == 0);
    oscore_keys_fini(&keys);
}

static void make_older(const char *path)
{
    const struct timespec times[2] = { { .tv_sec = 1 }, { .tv_sec = 1 } };

    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
}

static void a_bad_key_in_a_listeners_folder_is_named_and_skipped(void **state)
{
    (void)state;
    scratch_write("d/a.oscore", KEY_FOR("01"));
    scratch_write("d/b.oscore", KEY_FOR("02") "recipient_id,hex,03\nnonsense\n");
    scratch_write("d/c.oscore", KEY_FOR("01"));
    scratch_write("d/e.oscore", "");
    scratch_write("d/f.oscore", KEY_FOR("04"));
    make_older("d/c.oscore");
    struct oscore_keys keys = load_oscore("d");

    assert_int_equal(keys.count, 2);
    assert_string_equal(keys.items[0].path, "d/c.oscore");
    assert_string_equal(keys.items[1].path, "d/f.oscore");
    assert_int_equal(keys.fault_count, 3);
    assert_non_null(strstr(keys.faults[0], "d/b.oscore:5: expected"));
    assert_non_null(strstr(keys.faults[1], "d/e.oscore: master_secret is missing"));
    assert_non_null(strstr(keys.faults[2], "d/a.oscore: it and d/c.oscore both have the same"));
    oscore_keys_fini(&keys);
}

static void a_bad_key_elsewhere_stops_the_load(void **state)
{
    struct oscore_keys device = { .for_upstream = true };
    struct error error;

    (void)state;
    scratch_write("a", KEY_FOR("01"));
    scratch_write("b", KEY_FOR("01"));
    scratch_write("d/e.oscore", "");
    struct oscore_keys keys = load_oscore("a");

    assert_false(oscore_keys_load(&keys, "b", &error));
    assert_non_null(strstr(error.text, "both have the same recipient_id"));
    assert_false(oscore_keys_load(&device, "d", &error));
    oscore_keys_fini(&keys);
    oscore_keys_fini(&device);
}

static void a_bad_line_of_psks_in_a_folder_is_skipped_alone(void **state)
{
    struct psk_keys keys = { 0 };
    struct error error;

    (void)state;
    scratch_write("d/all.psk", "a:00\nb:0\nc:000102030405060708090a0b0c0d0e0f\n");
    assert_true(psk_keys_load(&keys, "d", &error));
    assert_true(keys.count == 2 && keys.fault_count == 1 && strstr(keys.faults[0], "all.psk:2"));
    assert_true(psk_keys_find(&keys, "a")->flags.is_short);
    assert_false(psk_keys_find(&keys, "c")->flags.is_short);
    psk_keys_fini(&keys);
}

static void more_faults_than_are_kept_are_counted(void **state)
{
    char name[32];

    (void)state;
    for (unsigned i = 0; i < KEY_FAULTS_KEPT + 3; i++) {
        text_format(name, sizeof name, "d/%u.oscore", i);
        scratch_write(name, "");
    }
    struct oscore_keys keys = load_oscore("d");

    assert_int_equal(keys.fault_count, KEY_FAULTS_KEPT + 3);
    oscore_keys_fini(&keys);
}

static void keys_that_their_files_no_longer_hold_are_revoked(void **state)
{
    struct psk_keys keys = { 0 }, fresh = { 0 };
    struct error error;

    (void)state;
    scratch_write("all", "kept:01\nremoved:02\nchanged:03\n");
    scratch_write("deleted", "deleted:04\n");
    scratch_write("d/emptied.psk", "emptied:05\n");
    scratch_write("d/moved.psk", "moved:06\n");
    assert_true(psk_keys_load(&keys, "all", &error) && psk_keys_load(&keys, "deleted", &error) &&
                psk_keys_load(&keys, "d", &error));
    scratch_write("all", "nonsense\nkept:01\nchanged:33\nnew:07\n");
    scratch_write("d/emptied.psk", "");
    assert_int_equal(remove("deleted") | rename("d/moved.psk", "d/elsewhere.psk"), 0);

    assert_int_equal(key_set_revoke_removed(&keys.set, &fresh.set), 4);
    assert_true(psk_keys_find(&keys, "kept") && psk_keys_find(&keys, "moved"));
    assert_false(psk_keys_find(&keys, "removed") || psk_keys_find(&keys, "changed") ||
                 psk_keys_find(&keys, "deleted") || psk_keys_find(&keys, "emptied"));
    psk_keys_fini(&keys);
    psk_keys_fini(&fresh);
}

static void ten_thousand_keys_load(void **state)
{
    enum { COUNT = 10000 };
    static char lines[COUNT * 16];
    struct psk_keys psk = { 0 };
    struct error error;
    char name[32], text[160], *end = lines;

    (void)state;
    for (unsigned i = 0; i < COUNT; i++) {
        text_format(name, sizeof name, "d/%u.oscore", i);
        text_format(text, sizeof text, KEY_FOR("%04x"), i);
        scratch_write(name, text);
        text_format(text, sizeof text, "%u:%04x\n", i, i);
        end = stpcpy(end, text);
    }
    scratch_write("all.psk", lines);
    struct oscore_keys keys = load_oscore("d");
    assert_true(psk_keys_load(&psk, "all.psk", &error));

    assert_int_equal(keys.count, COUNT);
    for (unsigned i = 0; i < COUNT; i++) {
        text_format(name, sizeof name, "%u", i);
        assert_int_equal(doc_load_u16(psk_keys_find(&psk, name)->key), i);
        assert_int_equal(doc_load_u16(keys.items[i].context.recipient_id.bytes), i);
    }
    oscore_keys_fini(&keys);
    psk_keys_fini(&psk);
}

static void a_credential_outlives_a_reboot_though_it_is_in_memory(void **state)
{
    (void)state;
    scratch_write("k", KEY);
    struct oscore_keys plain = load_oscore("k");
    setenv("CREDENTIALS_DIRECTORY", "./", 1);
    struct oscore_keys credential = load_oscore("./k");
    unsetenv("CREDENTIALS_DIRECTORY");

    assert_true(plain.items->is_volatile);
    assert_false(credential.items->is_volatile);
    oscore_keys_fini(&plain);
    oscore_keys_fini(&credential);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_spelling_gives_the_key_of_the_rfc),
        scratch_test(a_server_file_may_have_several_recipients),
        scratch_test(mistakes_are_named_without_the_secret),
        scratch_test(a_folder_may_hold_other_things),
        scratch_test(an_empty_folder_is_not_the_same_as_none),
        scratch_test(a_bad_key_in_a_listeners_folder_is_named_and_skipped),
        scratch_test(a_bad_key_elsewhere_stops_the_load),
        scratch_test(a_bad_line_of_psks_in_a_folder_is_skipped_alone),
        scratch_test(more_faults_than_are_kept_are_counted),
        scratch_test(keys_that_their_files_no_longer_hold_are_revoked),
        scratch_test_in_memory(ten_thousand_keys_load),
        scratch_test_in_memory(a_credential_outlives_a_reboot_though_it_is_in_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
