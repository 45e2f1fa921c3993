/* Prints an offer as an [Upstream] section, with the keys that the command line names. */
#ifndef DOCD_DOCCTL_SECTION_H
#define DOCD_DOCCTL_SECTION_H

#include "daemon/text/json.h"
#include "docctl/flags.h"

void section_print(const struct command *command, json_object *offer);

#endif
