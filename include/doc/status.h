#ifndef DOC_STATUS_H
#define DOC_STATUS_H

/* The values are stable: new ones are only added at the end. */
enum doc_status {
    DOC_OK,
    DOC_AGAIN,         /* not finished, or nothing is due yet */
    DOC_INVALID,       /* an argument makes no sense */
    DOC_MALFORMED,     /* the input breaks its protocol's grammar */
    DOC_NO_SPACE,      /* the result does not fit the caller's buffer */
    DOC_TIMEOUT,       /* no answer came in time */
    DOC_UNPROTECTED,   /* a message came without the protection that it needs */
    DOC_FORGED,        /* a message failed authentication */
    DOC_REPLAYED,      /* a message was seen before, or belongs to an earlier request */
    DOC_MISMATCH,      /* an answer is not for the question asked */
    DOC_REFUSED,       /* the server answered with a CoAP error */
    DOC_CRYPTO_FAILED, /* the crypto back end failed */
    DOC_KEY_EXHAUSTED, /* the key has no sequence numbers left */
    DOC_NO_NAME,       /* the name does not exist */
    DOC_NO_DATA,       /* there is no record, or no further record, of that type */
    DOC_SERVER_FAILED, /* the resolver answered with another DNS error, or with part of an answer */
    DOC_STORAGE_FAILED, /* the sequence number could not be loaded or saved */
    DOC_RANDOM_FAILED,  /* there were no random bytes */
    DOC_UNSUPPORTED,    /* the library was built without that feature */
    DOC_CANCELLED,      /* the caller gave the lookup up */
    DOC_KEY_REFUSED,    /* the server seems not to know the key, or to have another secret for it */
    DOC_SEQUENCE_REFUSED, /* the server seems to have seen this key's sequence numbers before */
};

#endif
