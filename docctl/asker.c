#include "docctl/asker.h"

#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/control/varlink/inquiry.h"

enum exit_code asker_open_daemon(struct asker *asker)
{
    struct docd_client *client = &asker->client;

    asker->status = client_call(client, "GetStatus", json_object_new_object());
    if (!asker->status)
        return complain(client->code, "%s", client->error.text);
    client->extra_wait_ms = (uint64_t)json_get_int(asker->status, "timeoutMs");
    return EXIT_OK;
}

enum exit_code asker_open_direct(struct asker *asker, const struct settings *settings,
                                 const char *uri)
{
    struct error error;
    struct config *config = settings_to_config(settings, uri, &error);

    if (!config)
        return complain(EXIT_USAGE, "%s%s", error.text,
                        strchr(error.text, '=') ? " (here settings are options; see --help)" : "");
    if (loop_init(&error)) {
        asker->resolver = resolver_new(config, &error);
        if (!asker->resolver)
            loop_fini();
    }
    config_unref(config);
    return asker->resolver ? EXIT_OK : complain(EXIT_NO_ANSWER, "%s", error.text);
}

void asker_close(struct asker *asker)
{
    client_close(&asker->client);
    json_object_put(asker->status);
    if (asker->resolver) {
        resolver_free(asker->resolver);
        loop_fini();
    }
    *asker = (struct asker){ 0 };
}

struct wait {
    bool over;
    json_object *reply;
};

static void on_reply(void *user, json_object *reply)
{
    *(struct wait *)user = (struct wait){ true, reply };
}

static json_object *ask_directly(struct resolver *resolver, json_object *parameters,
                                 struct error *error)
{
    struct wait wait = { 0 };
    struct inquiry inquiry = { .on_reply = on_reply, .user = &wait };
    const char *invalid = inquiry_start(&inquiry, resolver, parameters);

    while (!invalid && !wait.over && sd_event_run(loop_get(), UINT64_MAX) >= 0)
        continue;
    if (!wait.over)
        inquiry_cancel(&inquiry);
    json_object_put(parameters);
    if (json_is_whole(wait.reply))
        return wait.reply;
    json_object_put(wait.reply);
    if (invalid)
        fail(error, "the %s is not valid", invalid);
    else
        fail(error, "out of memory");
    return NULL;
}

json_object *asker_ask(struct asker *asker, json_object *parameters)
{
    struct docd_client *client = &asker->client;
    json_object *reply = asker->resolver ? ask_directly(asker->resolver, parameters, &client->error)
                                         : client_call(client, "Query", parameters);
    json_object *answer = json_object_get(json_get(reply, "answer"));

    if (!answer)
        complain(EXIT_NO_ANSWER, "%s", reply ? "docd's reply has no answer" : client->error.text);
    json_object_put(reply);
    /* docd ends an idle connection, as this may become while a pager holds our output up. */
    client_close(client);
    return answer;
}
