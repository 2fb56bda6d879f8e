/* What main.c sets up, and step.c uses. */
#pragma once

#include <cuda.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "base/numbers.h"

#define ELEMENTS 65536

extern int rank, size;
extern CUstream stream;
extern CUmodule module;
extern CUfunction spin;
extern CUdeviceptr buffers[2];
extern ncclComm_t world, half, shrunk[2];

/* The job is built with NCCL 2.26's header, and finds these only in later releases. */
#define LATER __attribute__((weak)) ncclResult_t
LATER ncclCommShrink(ncclComm_t, int *, int, ncclComm_t *, ncclConfig_t *, int);
LATER ncclAlltoAll(const void *, void *, size_t, ncclDataType_t, ncclComm_t, cudaStream_t);
LATER ncclGather(const void *, void *, size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t);
LATER ncclScatter(const void *, void *, size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t);
LATER ncclAllReduceConfig(const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                          cudaStream_t, const void *);

/* The text after NAME= on the command line, or NULL. */
const char *option(const char *name);
long number(const char *name, long otherwise);

/* Ends the job unless the result is 0. */
static inline void check(int result, const char *call)
{
    if (result == 0)
        return;
    fprintf(stderr, "rank %d: %s gave %d\n", rank, call, result);
    _exit(1);
}

int settled(ncclResult_t result, ncclComm_t *comm);
#define CUDA(call) check(call, #call)
#define NCCL_ON(comm, call) check(settled(call, &(comm)), #call)
#define NCCL(call) NCCL_ON(world, call)

void launch(uint64_t nanoseconds);
void reduce_gradients(size_t elements);
void train(void);
