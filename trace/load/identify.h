/* A first look at each file: its format, and for a rank file, whose it is and from when. */
#pragma once

#include "trace/ddpt/rank_identity.h"
#include "trace/load/inputs.h"

struct candidate {
    const char *path; /* borrowed */
    int64_t size;     /* with that of its earlier parts */
    size_t site;
    bool is_rank_file; /* if not, the rest is empty */
    struct rank_identity identity;
    int64_t part, created; /* the parts of one recording were created at one time */
    int64_t hub;           /* 0 when there was no probe */
    int64_t start, end;    /* on the hub's clock, where there is one */
    /* Set by runs_find. */
    string_vec earlier_parts;
    bool is_aside;
};
typedef VEC(struct candidate) candidate_vec;

extern const struct errand_kind survey_errand;

/* A rank file that cannot be identified gets a warning, and is left out. */
bool survey_files(struct crew *crew, const input_file_vec *files, candidate_vec *candidates,
                  string_vec *warnings, struct error *error);

void candidates_free(candidate_vec *candidates);
