/* The keys of one device and its gateway, for EDHOC and for a group. */
#ifndef TESTS_FUZZ_KEYS_H
#define TESTS_FUZZ_KEYS_H

#include "src/edhoc/edhoc.h"
#include "src/group/group.h"

enum end { DEVICE, GATEWAY };

const struct doc_edhoc_identity *identity_of(enum end end);
const struct doc_group *member_group(void);

/* Each is valid until the next call. */
const char *edhoc_key_file(enum end end);
const char *group_key_file(enum end end);

/* Into the working directory: a.oscore, a.edhoc, a.group, the device's d.* of each, and a.psk. */
void key_files_write(void);
/* Likewise a.pem and a.key: a certificate for 192.0.2.9, which is its own authority. */
void certificate_files_write(void);

#define OWN_CERTIFICATE "Certificate=a.pem\nPrivateKey=a.key\n"
#define PSK_FILE "sensor:000102030405060708090a0b0c0d0e0f\n"

#endif
