/* The names of record types, classes, response codes and log levels. */
#ifndef DOCD_TEXT_TYPES_H
#define DOCD_TEXT_TYPES_H

#include "daemon/base/base.h"

enum { MNEMONIC_MAX = 16 };

/* These return a constant or `out`. Unknown numbers read "TYPE65534" (RFC 3597 section 5). */
const char *type_to_text(uint16_t type, char out[MNEMONIC_MAX]);
const char *class_to_text(uint16_t rclass, char out[MNEMONIC_MAX]);
const char *rcode_to_text(unsigned rcode, char out[MNEMONIC_MAX]);

/* "aaaa", "TYPE28" or "28". */
bool type_from_text(uint16_t *type, const char *text);
/* False for zone transfers, and for the types that only carry a message's own data. */
bool type_can_be_asked(uint16_t type);

/* The fields of a type's data, a letter each, as record.c reads them; NULL if they are unknown. */
const char *type_fields(uint16_t type);

/* syslog's names, "err" to "debug". -1 for any other. */
const char *log_level_to_text(int level);
int log_level_from_text(const char *text);

#endif
