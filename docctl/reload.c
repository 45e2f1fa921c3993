#include "docctl/client.h"
#include "docctl/verbs.h"

static enum exit_code run(const struct command *command)
{
    (void)command;
    return client_order("Reload", json_object_new_object());
}

const struct verb verb_reload = {
    .name = "reload",
    .arguments = "",
    .summary = "Read the configuration and keys again (root)",
    .help = "Makes docd read its configuration and keys again, and waits for the result. The\n"
            "cache and open lookups are kept. After a mistake, which is shown with its file\n"
            "and line, the old configuration stays. Only root and docd's own user may do it.\n",
    .run = run,
};
