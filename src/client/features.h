/* The device client's own switches, each 0 or 1. The others are the exchange's. */
#ifndef DOC_CLIENT_FEATURES_H
#define DOC_CLIENT_FEATURES_H

#ifndef DOC_WITH_CBOR
#define DOC_WITH_CBOR 1
#endif
#ifndef DOC_WITH_CACHE
#define DOC_WITH_CACHE 1
#endif

#endif
