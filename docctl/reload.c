#include "docctl/client.h"
#include "docctl/setup.h"
#include "docctl/verbs.h"

static enum exit_code run(const struct command *command)
{
    (void)command;
    enum exit_code code = client_order("Reload", json_object_new_object());

    if (code == EXIT_OK)
        setup_tell_of_skipped();
    return code;
}

const struct verb verb_reload = {
    .name = "reload",
    .arguments = "",
    .summary = "Read the configuration and keys again (root)",
    .help = "Makes docd read its configuration and keys again, and waits for the result. The\n"
            "cache and open lookups are kept. After a mistake, which is shown with its file\n"
            "and line, the old configuration stays, but removed keys still go. A bad file in a\n"
            "folder of keys is named and skipped. Only root and docd's own user may do it.\n",
    .run = run,
};
