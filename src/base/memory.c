#include "base/memory.h"

#include <sys/mman.h>

#include "base/arith.h"
#include "base/system.h"

#define HUGE_PAGE (2 * MIB)

bool memory_can_hold(int64_t bytes)
{
    /* Asking costs about as much as touching a megabyte. */
    return bytes < 16 * MIB || bytes <= available_memory_bytes();
}

void *memory_alloc(int64_t bytes)
{
    if (bytes < 0 || !memory_can_hold(bytes))
        return NULL;
    const bool huge = bytes >= HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : LINE * sizeof(float), (size_t)max64(bytes, 1)))
        return NULL;
#ifdef MADV_HUGEPAGE
    if (huge)
        madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void *memory_zeroed(int64_t count, size_t element_size)
{
    int64_t bytes;
    if (__builtin_mul_overflow(count, element_size, &bytes))
        return NULL;
    void *memory = memory_alloc(bytes);
    return memory ? memset(memory, 0, (size_t)bytes) : NULL;
}
