#include "docctl/client.h"
#include "docctl/verbs.h"

static enum exit_code run(const struct command *command)
{
    (void)command;
    return client_order("FlushCaches", json_object_new_object());
}

const struct verb verb_flush_caches = {
    .name = "flush-caches",
    .arguments = "",
    .summary = "Forget the cached answers (root)",
    .help = "Empties docd's cache and the table that the NSS plugin reads, so that the next\n"
            "lookup of each name goes upstream. Only root and docd's own user may do it.\n",
    .run = run,
};
