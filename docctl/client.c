#include "docctl/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "docctl/instance.h"

enum { REPLY_DEPTH_MAX = 16 };

static bool set_timeout(int fd, int option, uint64_t ms)
{
    struct timeval timeout = { .tv_sec = (time_t)(ms / 1000) };

    return setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof timeout) == 0;
}

static bool fail_to_connect(struct docd_client *client, int cause)
{
    const struct instance *instance = instance_get();

    client->absent = cause == ENOENT || cause == ECONNREFUSED;
    if (client->absent)
        return fail(&client->error,
                    "%s is not running (nothing listens at %s); start it with "
                    "\"systemctl start %s\"",
                    instance->unit, instance->socket, instance->unit);
    return fail(&client->error, "cannot connect to %s: %s", instance->socket, strerror(cause));
}

static bool open_connection(struct docd_client *client)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const char *path = instance_get()->socket;

    if (strlen(path) >= sizeof address.sun_path)
        return fail_to_connect(client, ENAMETOOLONG);
    memcpy(address.sun_path, path, strlen(path) + 1);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail_to_connect(client, errno);
    if (set_timeout(fd, SO_SNDTIMEO, CLIENT_TIMEOUT_MS) &&
        connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        client->in = fdopen(fd, "r");
    if (client->in)
        return true;
    fail_to_connect(client, errno);
    close(fd);
    return false;
}

static bool send_call(struct docd_client *client, const char *text)
{
    uint64_t wait_ms = client->more ? 0 : CLIENT_TIMEOUT_MS + client->extra_wait_ms;

    if (!text)
        return fail(&client->error, "out of memory");
    if (!client->in && !open_connection(client))
        return false;
    size_t len = strlen(text) + 1;
    if (set_timeout(fileno(client->in), SO_RCVTIMEO, wait_ms) &&
        send(fileno(client->in), text, len, MSG_NOSIGNAL) == (ssize_t)len)
        return true;
    return fail(&client->error, "cannot send to docd: %s", strerror(errno));
}

static void explain_error(struct docd_client *client, json_object *reply)
{
    json_object *parameters = json_get(reply, "parameters");

    client->code = EXIT_USAGE;
    if (json_text_is(reply, "error", "org.varlink.service.PermissionDenied")) {
        fail(&client->error, "only root and docd's own user may do that; try again with sudo");
    } else if (json_text_is(reply, "error", "org.varlink.service.InvalidParameter")) {
        fail(&client->error, "docd does not accept that %s", field(parameters, "parameter"));
    } else if (json_text_is(reply, "error", "io.docd.LinkRefused")) {
        fail(&client->error, "%s", field(parameters, "reason"));
    } else if (json_text_is(reply, "error", "io.docd.ReloadFailed")) {
        fail(&client->error, "%s; the old configuration stays in force, but for removed keys",
             field(parameters, "reason"));
    } else {
        client->code = EXIT_NO_ANSWER;
        fail(&client->error, "docd answered %s", field(reply, "error"));
    }
}

static json_object *read_reply(struct docd_client *client)
{
    char *text = NULL;
    size_t cap = 0;
    json_object *reply = NULL;
    ssize_t len;

    /* A wait with a time limit is interrupted even by Ctrl-Z and fg. */
    do {
        clearerr(client->in);
        errno = 0;
        len = getdelim(&text, &cap, '\0', client->in);
    } while (len < 0 && errno == EINTR);
    if (len <= 0 || text[len - 1] != '\0')
        fail(&client->error,
             errno == EAGAIN ? "docd does not answer" : "docd closed the connection");
    else if (reply = json_parse_object(text, REPLY_DEPTH_MAX), !reply)
        fail(&client->error, "docd's reply is not JSON");
    free(text);
    return reply;
}

json_object *client_next_reply(struct docd_client *client)
{
    json_object *reply = read_reply(client);
    json_object *parameters = NULL;

    client->code = EXIT_NO_ANSWER;
    if (json_get(reply, "error"))
        explain_error(client, reply);
    else if (json_object_is_type(json_get(reply, "parameters"), json_type_object))
        parameters = json_object_get(json_get(reply, "parameters"));
    else if (reply)
        fail(&client->error, "docd's reply is empty");
    json_object_put(reply);
    return parameters;
}

json_object *client_call(struct docd_client *client, const char *method, json_object *parameters)
{
    json_object *call = json_object_new_object();
    char name[64];

    text_format(name, sizeof name, "io.docd.%s", method);
    json_add_text(call, "method", name);
    json_add(call, "parameters", parameters);
    if (client->more)
        json_add_bool(call, "more", true);
    client->code = EXIT_NO_ANSWER;
    bool sent = send_call(client, json_format(call));
    json_object_put(call);
    return sent ? client_next_reply(client) : NULL;
}

void client_close(struct docd_client *client)
{
    if (client->in)
        fclose(client->in);
    client->in = NULL;
}

json_object *client_ask(const char *method, json_object *parameters, enum exit_code *code)
{
    struct docd_client client = { 0 };
    json_object *reply = client_call(&client, method, parameters);

    *code = reply ? EXIT_OK : complain(client.code, "%s", client.error.text);
    client_close(&client);
    return reply;
}

enum exit_code client_show(const char *method, enum exit_code (*print)(json_object *reply))
{
    enum exit_code code;
    json_object *reply = client_ask(method, json_object_new_object(), &code);

    if (reply)
        code = print(reply);
    json_object_put(reply);
    return code;
}

/* A connection for each page, since docd closes one that is idle while a pager holds us up. */
enum exit_code client_each(const char *method, const char *key,
                           enum exit_code (*visit)(void *user, json_object *item), void *user)
{
    enum exit_code code;
    int64_t cursor = 0;

    do {
        json_object *page =
            client_ask(method, json_wrap("cursor", json_object_new_int64(cursor)), &code);
        json_object *items = json_get(page, key);

        for (size_t i = 0; code == EXIT_OK && i < json_count(items); i++)
            code = visit(user, json_at(items, i));
        cursor = json_get_int(page, "nextCursor");
        json_object_put(page);
    } while (code == EXIT_OK && cursor != 0);
    return code;
}

enum exit_code client_order(const char *method, json_object *parameters)
{
    enum exit_code code;

    json_object_put(client_ask(method, parameters, &code));
    return code;
}
