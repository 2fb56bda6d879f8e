/* What mpirun, srun or torchrun say, through the environment, about a process and its job. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HOST_SIZE 256

enum placement_source {
    PLACED_BY_NOBODY,
    PLACED_BY_TORCHRUN,
    PLACED_BY_LAUNCHER, /* mpirun, srun and their likes */
    PLACED_BY_HAND      /* only RANK and WORLD_SIZE are set */
};

struct placement {
    int rank, world_size;       /* 0 of 1 with no launcher */
    int local_rank;             /* -1 when unknown */
    bool one_host;              /* known to be so */
    char first_host[HOST_SIZE]; /* where rank 0 runs, or empty */
    enum placement_source source;
};

/* Equal on all ranks of a run. */
struct job_key {
    char name[9];
    uint32_t number;
    bool distinct; /* from that of any job that runs at the same time */
    bool unique;   /* and from any earlier one */
};

/* `environment` is a NULL-terminated array of NAME=VALUE. */
const char *environment_get(char *const *environment, const char *name);
struct placement placement_find(char *const *environment);

/* `own_port` is the MASTER_PORT that this launcher made up, which other launchers do not share. */
struct job_key job_key_find(char *const *environment, int world_size, int own_port);

/* A key that depends on `addition` too. */
struct job_key job_key_with(struct job_key key, const char *addition);

/* The key of the job's processes that told no rank, and may be mere helpers. */
struct job_key job_key_apart(struct job_key key);
