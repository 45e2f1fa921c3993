/* Finds the QUIC module. */
#ifndef DOCD_NET_QUIC_LOAD_H
#define DOCD_NET_QUIC_LOAD_H

#include "daemon/base/base.h"

struct quic;

/* Loads it at the first call, for the life of the process. */
const struct quic *quic_load(struct error *error);

#endif
