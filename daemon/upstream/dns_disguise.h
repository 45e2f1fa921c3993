/*
 * Since 1.22, c-ares turns down a question whose name is no host name, such as a DNS-SD instance
 * with a space in it. So it is given a harmless name of the same shape, and the two are exchanged
 * on the way to and from the socket. Records follow suit, since they point at the question.
 */
#ifndef DOCD_UPSTREAM_DNS_DISGUISE_H
#define DOCD_UPSTREAM_DNS_DISGUISE_H

#include "src/dns/name.h"

struct disguise {
    size_t len; /* 0 if the name needs none: then nothing is exchanged */
    uint8_t real[DOC_DNS_NAME_MAX], shown[DOC_DNS_NAME_MAX];
};

void disguise_init(struct disguise *disguise, const uint8_t *name);

/* These change the question of a message, which may start with TCP's length, if it has the name. */
void disguise_put_on(const struct disguise *disguise, uint8_t *bytes, size_t len);
void disguise_take_off(const struct disguise *disguise, uint8_t *bytes, size_t len);

#endif
