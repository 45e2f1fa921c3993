/*
 * Building and reading JSON. A container remembers that something could not be added to it, and
 * passes that on to its parent: fill a child before adding it, and check once, at the top.
 */
#ifndef DOCD_TEXT_JSON_H
#define DOCD_TEXT_JSON_H

#include <json_object.h>
#include <json_tokener.h>

#include "daemon/base/base.h"

/* Takes over the value. A NULL key appends to an array. NULL for either object is a failure. */
void json_add(json_object *parent, const char *key, json_object *value);
/* Bytes outside printable ASCII become \DDD. NULL text adds nothing. */
void json_add_text(json_object *parent, const char *key, const char *text);
/* The same for text from malloc, which it frees. Here NULL is a failure. */
void json_add_owned(json_object *parent, const char *key, char *text);
void json_add_int(json_object *parent, const char *key, uint64_t value);
void json_add_bool(json_object *parent, const char *key, bool value);
/* A new object with one member. */
json_object *json_wrap(const char *key, json_object *value);
bool json_is_whole(json_object *object);

/* These take NULL, and give NULL, 0 or false for what is absent or of another type. */
json_object *json_get(json_object *object, const char *key);
const char *json_get_text(json_object *object, const char *key);
int64_t json_get_int(json_object *object, const char *key);
bool json_get_bool(json_object *object, const char *key);
bool json_text_is(json_object *object, const char *key, const char *text);
size_t json_count(json_object *array);
json_object *json_at(json_object *array, size_t index);

/* One line, valid until the object changes. NULL unless the object is whole. */
const char *json_format(json_object *object);
/* NULL unless the text is exactly one object, in UTF-8, nested no deeper than `depth`. */
json_object *json_parse_object(const char *text, int depth);

#endif
