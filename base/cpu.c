#include "base/cpu.h"

#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
bool cpu_has_avx2;

/* Every processor with these two has the others that WITH_AVX2 names. */
__attribute__((constructor)) static void look_at_cpu(void)
{
    const char *chosen = getenv("DDPTRACE_SCANNER");
    __builtin_cpu_init();
    cpu_has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                   !(chosen && (!strcmp(chosen, "sse2") || !strcmp(chosen, "portable")));
}
#endif
