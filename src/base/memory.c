#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/arith.h"

#define HUGE_PAGE (2 * MIB)

void *memory_alloc(int64_t bytes)
{
    /* An overcommitting system would grant more than it has, and kill the process later. */
    if (bytes < 0 || bytes / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES))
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
