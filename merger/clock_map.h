/* A rank's clock as a function of another: straight lines between measured points. */
#pragma once

#include "base/memory.h"

struct knot {
    int64_t time;   /* on the rank's own clock */
    int64_t offset; /* its clock minus the other, then */
};

/* Knots in order of time. None: the clocks are equal. One: a constant offset. */
typedef VEC(struct knot) clock_map;

int64_t clock_to_common(const clock_map *map, int64_t local);
int64_t clock_to_local(const clock_map *map, int64_t common);

/* The mean rate at which the rank's clock gains, as a fraction; 0 with fewer than two knots. */
double clock_drift(const clock_map *map);

/* The greatest change of the offset that is too sudden for drift, or 0. */
int64_t clock_jump(const clock_map *map);
