#include "daemon/upstream/coap/tries.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"

void tries_init(struct tries *tries, bool short_tokens)
{
    *tries = (struct tries){ .token_len = short_tokens ? TOKEN_SHORT_LEN : TOKEN_RANDOM_LEN,
                             .counter = (uint16_t)random_u32() };
}

void tries_fini(struct tries *tries)
{
    table_fini(&tries->by_token);
}

struct try *tries_find(const struct tries *tries, const struct doc_coap_header *header)
{
    if (header->token_len != tries->token_len)
        return NULL;
    struct table_node *node =
        table_first(&tries->by_token, hash_bytes(header->token, header->token_len));

    for (; node; node = table_next(node)) {
        struct try *try = CONTAINER_OF(node, struct try, node);

        if (memcmp(try->token, header->token, header->token_len) == 0)
            return try;
    }
    return NULL;
}

/*
 * Short tokens count up, so that a late answer finds no newer request under its token. Without
 * protection a token is all that a forger has to guess (RFC 9953 section 6).
 */
void tries_choose_token(struct tries *tries, struct doc_coap_header *header)
{
    header->token_len = tries->token_len;
    do {
        if (tries->token_len == TOKEN_SHORT_LEN)
            doc_store_u16(header->token, tries->counter++);
        else
            doc_store_u32(header->token, random_u32());
    } while (tries_find(tries, header));
}

static void forget(struct tries *tries, struct try_list *list, struct try *try)
{
    table_remove(&tries->by_token, &try->node);
    TAILQ_REMOVE(&list->items, try, link);
    list->count--;
    free(try);
}

/* Notifications keep coming under the token of a registration, so that goes last. */
static struct try *least_needed(const struct try_list *list)
{
    struct try *try;

    TAILQ_FOREACH(try, &list->items, link)
        if (!try->attempt.registers || try->sent_us != 0)
            return try;
    return TAILQ_FIRST(&list->items);
}

bool tries_add(struct tries *tries, struct try_list *list, const struct doc_coap_header *header,
               const struct doc_attempt *attempt, void *request)
{
    struct try *try = malloc(sizeof *try);

    if (!try)
        return false;
    *try = (struct try){ .request = request, .sent_us = now_us(), .attempt = *attempt };
    memcpy(try->token, header->token, header->token_len);
    if (!table_insert(&tries->by_token, &try->node, hash_bytes(try->token, header->token_len))) {
        free(try);
        return false;
    }
    if (list->count == TRIES_KEPT)
        forget(tries, list, least_needed(list));
    TAILQ_INSERT_TAIL(&list->items, try, link);
    list->count++;
    return true;
}

void tries_forget(struct tries *tries, struct try_list *list)
{
    for (struct try *try = TAILQ_FIRST(&list->items), *next; try; try = next) {
        next = TAILQ_NEXT(try, link);
        forget(tries, list, try);
    }
}
