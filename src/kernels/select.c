#include "kernels/kernels.h"

#include <stddef.h>
#include <string.h>

#include "base/arith.h"

extern const kernel_table table_portable, table_avx2, table_avx512, native_table_avx512, table_neon;

#ifdef WITH_AVX512
static const kernel_table *best_avx512(void)
{
#ifdef WITH_NATIVE_BF16
    if (__builtin_cpu_supports("avx512bf16"))
        return &native_table_avx512;
#endif
    return &table_avx512;
}
#endif

const kernel_table *kernels_at(int index)
{
    if (index == 0)
        return &table_portable;
#if defined(PORTABLE_ONLY)
#elif defined(__x86_64__)
    if (index == 1 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &table_avx2;
#ifdef WITH_AVX512
    if (index == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        return best_avx512();
#endif
#elif defined(__aarch64__)
    if (index == 1)
        return &table_neon;
#endif
    return NULL;
}

/* Position among the instruction sets by width, or -1. */
static int isa_rank(const char *name)
{
    static const char *const names[] = {"portable", "neon", "avx2", "avx512"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    return -1;
}

const kernel_table *kernels_select(const char *cap)
{
    const kernel_table *widest = NULL;
    for (int i = 0; kernels_at(i); i++)
        if (!cap || isa_rank(kernels_at(i)->name) <= isa_rank(cap))
            widest = kernels_at(i);
    return widest;
}
