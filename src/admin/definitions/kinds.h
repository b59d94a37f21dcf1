/* What each kind of definition is made of. Private to this folder. */
#pragma once

#include "definitions/changes.h"

enum field_type {
    FIELD_NAME, /* Required, and one of those that tell a definition from others of its kind. */
    FIELD_SHORT_TEXT,
    FIELD_TEXT,
    FIELD_FLAG,
    FIELD_INTEGER,
    FIELD_TAGS, /* A list, or a string with commas. The offset is that of the count. */
    FIELD_TABLE,
    FIELD_JSON,        /* Any value, kept as its text. */
    FIELD_IS_EXCHANGE, /* "queue" or "exchange". */
};

struct field {
    const char *key;
    enum field_type type;
    size_t offset;
    bool is_required;
    const char *fallback;
};

#define KIND_FIELDS_MAX 8

struct kind {
    const char *name;
    struct field fields[KIND_FIELDS_MAX + 1]; /* Ends with an empty one. */
    void (*prepare)(json_t *object);          /* Brings older spellings up to date. May be NULL. */
    /* Checks and completes what the fields gave. False leaves the change out. May be NULL. */
    bool (*finish)(struct changes *changes, Pb__Change *change, json_t *object);
};

const struct kind *kind_of(Pb__Change__WhatCase kind);

/* A problem, or with skips_unsupported only a remark. */
void changes_unsupported(struct changes *changes, const Pb__Change *about, const char *what);
/* Reports a key that differs from a known one only by letter case or spaces, or by `edits_max`
 * edits, and so would be ignored in silence. Returns whether it did. */
bool changes_catch_misspelling(struct changes *changes, const Pb__Change *about, const char *key,
                               const char *const *known, size_t count, size_t edits_max);
