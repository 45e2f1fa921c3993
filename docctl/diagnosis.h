/* Why an upstream fails, as far as the evidence goes. */
#ifndef DOCD_DOCCTL_DIAGNOSIS_H
#define DOCD_DOCCTL_DIAGNOSIS_H

#include "daemon/text/json.h"

/*
 * Writes what to do about it. `upstream` and `counts` are its entries in GetStatus and
 * GetStatistics, and `answer` is that of a failed lookup; the last two may be NULL.
 */
void diagnose(json_object *upstream, json_object *counts, json_object *answer, char *out,
              size_t cap);

#endif
