/* An event's name, category and arguments in Perfetto's format, with their texts interned. */
#pragma once

#include "base/names.h"
#include "trace/event.h"

enum label_kind {
    LABEL_CATEGORY,
    LABEL_NAME,
    LABEL_KEY,
    LABEL_STRING,
    LABEL_KIND_COUNT
};

#define RECENT_LABELS 256

/* A short text, whole: its first and last eight bytes. */
struct recent_label {
    uint64_t first, last;
    uint32_t length, id;
};

struct labels { /* all zeroes is empty */
    struct names texts[LABEL_KIND_COUNT];
    struct recent_label recent[LABEL_KIND_COUNT][RECENT_LABELS];
};

/* Appends those fields of a TrackEvent. */
void labels_describe(struct labels *labels, byte_vec *out, const struct trace_event *event);

/* Appends the fields of an InternedData. */
void labels_define(const struct labels *labels, byte_vec *out);

void labels_free(struct labels *labels);

/* Takes the contents of a JSON string. */
void label_write_text(byte_vec *out, unsigned field, struct text contents);

/* NAN unless it is a finite number. */
double label_number(struct text value);
