/* Prints an offer as an [Upstream] section, with the keys that the command line names. */
#ifndef DOCCTL_SECTION_H
#define DOCCTL_SECTION_H

#include "daemon/docctl/flags.h"
#include "daemon/text/json.h"

void section_print(const struct command *command, json_object *offer);

#endif
