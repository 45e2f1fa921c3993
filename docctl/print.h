/* Answers and cache entries, for people. Remarks start with ";", as in a zone file. */
#ifndef DOCD_DOCCTL_PRINT_H
#define DOCD_DOCCTL_PRINT_H

#include "docctl/output.h"

void print_records(json_object *answer);
/* "from the cache (coap://...), protected by OSCORE", without a line end. */
void print_provenance(json_object *answer);
void print_trace(json_object *answer);

/* Why there are no records, in words; NULL if there are. */
const char *outcome_text(json_object *answer);
void print_no_upstream_advice(FILE *out, const char *config_file);

/* A line of a status, unless the array of strings is empty. */
void print_words(const char *label, json_object *words);
/* A warning, if the reply says that a link gets all names. */
void print_unprotected(json_object *reply);

#endif
