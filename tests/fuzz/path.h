/*
 * A real client and a real gateway, with the input in charge of the path between them. It loses,
 * repeats, changes and forges datagrams, and can make either end protect a changed text. At the
 * end the path heals, and every lookup must then end. No key and nonce may protect two texts,
 * and a forged address gets at most three times its bytes.
 */
#ifndef TESTS_FUZZ_PATH_H
#define TESTS_FUZZ_PATH_H

#include "tests/fuzz/fake.h"

enum { LOOKUP_COUNT = 3, CLIENT_PEER_COUNT = 2 };

struct path_client {
    bool is_coap, has_key;
    bool has_streams; /* a server that acknowledges a stream can then leave it open for ever */
    /* For an A record of `name`. It replaces any open lookup with that index. */
    void (*start)(size_t index, const char *name, uint8_t value);
    void (*cancel)(size_t index);
    void (*receive)(size_t peer, struct piece datagram);
    /* Some mishap that is the client's own. */
    void (*upset)(uint8_t value);
    bool (*is_waiting)(void);
};

/* `listen` is the gateway's section. Make the client between these two, and free it after run. */
void path_open(const char *listen);
void path_run(const struct path_client *client, struct doc_reader *input);
void path_close(void);

/* From the client. */
void path_send(size_t peer, struct piece datagram);
/* For the wrapper of whatever encrypts: applies the changes that the input has asked for. */
void path_change_plaintext(struct piece text);

/* What the client has made of an answer. Start from a zeroed one, with the name's first letter. */
struct outcome {
    char letter;
    uint8_t mark;
    size_t count;
};

/* These check that it is one whole answer of the upstream's, unless a forger had the means. */
void outcome_add_record(struct outcome *outcome, const uint8_t *data, size_t len, uint32_t ttl);
void outcome_finish(const struct outcome *outcome);

/* Each seed starts with a byte for the target's settings, one of those given. */
void path_make_seeds(const uint8_t *settings, size_t count, bool is_coap);

#endif
