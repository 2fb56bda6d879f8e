/* For a loop that is compiled twice: once for any processor, and once for those with AVX2. */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__
#define WITH_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt")))

/* False too if DDPTRACE_SCANNER is "sse2" or "portable", so that one machine can test both. */
extern bool cpu_has_avx2;
#else
#define WITH_AVX2
#define cpu_has_avx2 false
#endif
