#include "docctl/client.h"
#include "docctl/instance.h"
#include "docctl/print.h"
#include "docctl/verbs.h"

static void print_answer(json_object *answer)
{
    printf("%s; %s %s%s%s: ", style(STYLE_DIM), field(answer, "name"), field(answer, "type"),
           json_get(answer, "device") ? " for " : "", field(answer, "device"));
    if (outcome_text(answer))
        printf("%s", outcome_text(answer));
    if (!json_text_is(answer, "outcome", "failed")) {
        printf("%s", outcome_text(answer) ? ", " : "");
        print_provenance(answer);
    }
    printf("%s\n", style(STYLE_PLAIN));
    print_records(answer);
}

static enum exit_code run(const struct command *command)
{
    struct docd_client client = { .more = true };
    json_object *reply = client_call(&client, "Monitor", json_object_new_object());

    for (; reply; reply = fflush(stdout) == 0 ? client_next_reply(&client) : NULL) {
        json_object *answer = json_get(reply, "answer");
        if (!answer)
            complain(EXIT_OK, "watching %s; press Ctrl-C to stop", instance_get()->unit);
        else if (command_flag(command, "--json"))
            print_json(answer);
        else
            print_answer(answer);
        json_object_put(reply);
    }
    client_close(&client);
    return ferror(stdout) ? EXIT_NO_ANSWER : complain(client.code, "%s", client.error.text);
}

const struct verb verb_monitor = {
    .name = "monitor",
    .arguments = "",
    .summary = "Watch lookups as they happen (root)",
    .help = "Shows each question that docd answers, until it is stopped. A program that finds\n"
            "its answer in the NSS plugin's shared table never asks docd, and is not seen.\n"
            "Only root and docd's own user may do it.\n",
    .flag_groups = FLAGS_JSON,
    .run = run,
};
