/* Follows non-blocking collectives to the wait or test that finds them done. */
#pragma once

#include "mpi/abi.h"

/* `call` is what emit_enter returned. */
void request_follow(word request, int64_t call);
