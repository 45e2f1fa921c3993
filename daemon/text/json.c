#include "daemon/text/json.h"

#include <errno.h>
#include <limits.h>
#include <printbuf.h>
#include <stdlib.h>
#include <string.h>

bool json_is_whole(json_object *object)
{
    return object && json_object_get_userdata(object) != object;
}

static bool attach(json_object *parent, const char *key, json_object *value)
{
    if (key)
        return json_object_object_add(parent, key, value) == 0;
    return json_object_array_add(parent, value) == 0;
}

void json_add(json_object *parent, const char *key, json_object *value)
{
    if (parent && json_is_whole(value) && attach(parent, key, value))
        return;
    json_object_put(value);
    if (parent)
        json_object_set_userdata(parent, parent, NULL);
}

void json_add_text(json_object *parent, const char *key, const char *text)
{
    if (!text)
        return;
    size_t len = strlen(text);
    size_t cap = 4 * len + 5;
    char *escaped = malloc(cap);
    if (escaped)
        text_escape(escaped, cap, text, len);
    json_add(parent, key, escaped ? json_object_new_string(escaped) : NULL);
    free(escaped);
}

void json_add_owned(json_object *parent, const char *key, char *text)
{
    if (text)
        json_add_text(parent, key, text);
    else
        json_add(parent, key, NULL);
    free(text);
}

void json_add_int(json_object *parent, const char *key, uint64_t value)
{
    json_add(parent, key, json_object_new_int64(value > INT64_MAX ? INT64_MAX : (int64_t)value));
}

void json_add_bool(json_object *parent, const char *key, bool value)
{
    json_add(parent, key, json_object_new_boolean(value));
}

json_object *json_wrap(const char *key, json_object *value)
{
    json_object *object = json_object_new_object();
    json_add(object, key, value);
    return object;
}

json_object *json_get(json_object *object, const char *key)
{
    json_object *value = NULL;
    return json_object_object_get_ex(object, key, &value) ? value : NULL;
}

static json_object *get_typed(json_object *object, const char *key, json_type type)
{
    json_object *value = json_get(object, key);
    return json_object_is_type(value, type) ? value : NULL;
}

const char *json_get_text(json_object *object, const char *key)
{
    return json_object_get_string(get_typed(object, key, json_type_string));
}

int64_t json_get_int(json_object *object, const char *key)
{
    return json_object_get_int64(get_typed(object, key, json_type_int));
}

bool json_get_bool(json_object *object, const char *key)
{
    return json_object_get_boolean(get_typed(object, key, json_type_boolean));
}

bool json_text_is(json_object *object, const char *key, const char *text)
{
    const char *value = json_get_text(object, key);
    return value && strcmp(value, text) == 0;
}

size_t json_count(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *json_at(json_object *array, size_t index)
{
    return index < json_count(array) ? json_object_array_get_idx(array, index) : NULL;
}

const char *json_format(json_object *object)
{
    if (!json_is_whole(object))
        return NULL;
    /* json-c leaves out what it has no memory for, be it the comma between two numbers. */
    errno = 0;
    const char *text = json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
    return errno == ENOMEM ? NULL : text;
}

json_object *json_parse_object(const char *text, int depth)
{
    size_t len = strlen(text);
    json_tokener *tokener = len < INT_MAX ? json_tokener_new_ex(depth) : NULL;
    if (!tokener)
        return NULL;
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    /* Before 0.17, json-c drops part of a string when its buffer cannot grow. So it grows now. */
    bool has_room = printbuf_memset(tokener->pb, 0, 0, (int)len + 1) == 0;
    printbuf_reset(tokener->pb);
    json_object *object = has_room ? json_tokener_parse_ex(tokener, text, (int)len + 1) : NULL;
    json_tokener_free(tokener);
    if (json_object_is_type(object, json_type_object))
        return object;
    json_object_put(object);
    return NULL;
}
