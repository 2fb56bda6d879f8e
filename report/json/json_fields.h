/* Helpers that the JSON views share. */
#pragma once

#include <cJSON.h>
#include <stdio.h>

#include "analysis/analysis.h"

#define SCHEMA 1

cJSON *json_root_new(void);
/* Frees the root. */
void json_root_print(FILE *out, cJSON *root);

/* UNKNOWN, NULL and NAN become null. */
void add_int(cJSON *object, const char *key, int64_t value);
void add_string(cJSON *object, const char *key, const char *value);
void add_rounded(cJSON *object, const char *key, double value, int decimals);

/* Frees the text. */
void add_text(cJSON *object, const char *key, char *text);

void add_ranks(cJSON *object, const char *key, const int_vec *ranks);
void add_warnings(cJSON *object, const struct job *job);

/* Appends an object to an array. */
cJSON *add_entry(cJSON *array);

/* A breakdown of zeroes becomes null. */
void add_breakdown(cJSON *object, const char *key, const struct breakdown *breakdown);

/* `own` and `other` are the prefixes of the keys for the two sides that are compared. */
void add_evidence(cJSON *object, const char *key, const evidence_vec *items, const char *own,
                  const char *other);
