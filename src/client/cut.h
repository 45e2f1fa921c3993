/* Making a whole message of the start of a response that was too large for its buffer. */
#ifndef DOC_CLIENT_CUT_H
#define DOC_CLIENT_CUT_H

#include "src/exchange/exchange.h"

enum doc_cut { DOC_NOT_CUT, DOC_CUT_BEFORE_ANSWERS, DOC_CUT_IN_ANSWERS, DOC_CUT_AFTER_ANSWERS };

/* Lowers the body's length and counts to its whole answers, unless it was cut before those. */
enum doc_cut doc_cut_mend(struct doc_exchange *x);

#endif
