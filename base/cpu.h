/* For a loop that is compiled twice: once for any processor, and once for those with AVX2. */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__
#define WITH_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt")))

static inline bool cpu_has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}
#else
#define WITH_AVX2

static inline bool cpu_has_avx2(void)
{
    return false;
}
#endif
