/* The device client's own switch, 0 or 1. The others are the exchange's. */
#ifndef DOC_CLIENT_FEATURES_H
#define DOC_CLIENT_FEATURES_H

#include "src/exchange/exchange.h"

#ifndef DOC_WITH_CBOR
#define DOC_WITH_CBOR 1
#endif

#endif
