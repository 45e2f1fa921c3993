#include "daemon/listen/accounts.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/counters.h"
#include "daemon/base/loop.h"
#include "daemon/keys/key_file.h"

static struct table by_name;
static struct account **in_order;
static size_t in_order_cap;

static bool make_room(void)
{
    if (by_name.count < in_order_cap)
        return true;

    size_t cap = in_order_cap ? 2 * in_order_cap : 16;
    struct account **larger =
        cap <= ACCOUNTS_MAX ? reallocarray(in_order, cap, sizeof(struct account *)) : NULL;

    if (larger) {
        in_order = larger;
        in_order_cap = cap;
    }
    return larger != NULL;
}

static struct account *find_or_open(const char *name, size_t len)
{
    uint64_t hash = hash_bytes(name, len);
    struct account *account;

    for (struct table_node *node = table_first(&by_name, hash); node; node = table_next(node)) {
        account = CONTAINER_OF(node, struct account, node);
        if (strncmp(account->name, name, len) == 0 && account->name[len] == '\0')
            return account;
    }
    account = make_room() ? calloc(1, sizeof *account + len + 1) : NULL;
    if (!account || !table_insert(&by_name, &account->node, hash)) {
        counter_add(COUNT_DROPPED_ACCOUNTS, 1);
        free(account);
        return NULL;
    }
    memcpy(account->name, name, len);
    in_order[by_name.count - 1] = account;
    return account;
}

struct account *account_of_name(const char *name)
{
    return find_or_open(name, strlen(name));
}

struct account *account_of_key(const char *path)
{
    size_t len;
    const char *name = key_file_device_name(path, &len);
    struct account *account = find_or_open(name, len);

    if (account)
        account->has_key_file = true;
    return account;
}

struct account *account_at(size_t index)
{
    return index < by_name.count ? in_order[index] : NULL;
}

void accounts_free(void)
{
    for (size_t i = 0; i < by_name.count; i++)
        free(in_order[i]);
    free(in_order);
    table_fini(&by_name);
    by_name = (struct table){ 0 };
    in_order = NULL;
    in_order_cap = 0;
}

void account_note_request(struct account *account, const struct address *from, size_t len)
{
    if (!account)
        return;
    account->address = *from;
    account->heard_ms = now_ms();
    account->bytes_received += len;
}

void account_note_response(struct account *account, size_t len)
{
    if (account)
        account->bytes_sent += len;
}

void account_note_query(struct account *account)
{
    if (account)
        account->queries++;
}

void account_note_refusal(struct account *account)
{
    if (account)
        account->refusals++;
}

const char *account_name(const struct account *account)
{
    return account ? account->name : NULL;
}
