#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for dladdr */
#include "failing_heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ /* NOLINT(bugprone-reserved-identifier) */
#endif
#endif

#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __asm__("__interceptor_" #name)
#else
#define REAL(name) __asm__("__libc_" #name)
#endif
void *real_malloc(size_t size) REAL(malloc);
void *real_calloc(size_t count, size_t size) REAL(calloc);
void *real_realloc(void *block, size_t size) REAL(realloc);
void *real_memalign(size_t alignment, size_t size) REAL(memalign);
void real_free(void *block) REAL(free);

/* These run before a sanitizer has set itself up. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define STAND_IN EARLY __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

enum { MOST_HELD = 1 << 14, MOST_FRAMES = 24, MOST_SEGMENTS = 16 };

static atomic_bool watching;
static _Thread_local bool is_starting;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards what follows */
static int64_t to_refuse;
static heap_report report;
static void *held[MOST_HELD], *holders[MOST_HELD];
static void *frames[MOST_FRAMES];
static int frame_count;

static const char *library_of(const void *code)
{
    Dl_info place;
    return dladdr(code, &place) && place.dli_fname ? basename(place.dli_fname) : "";
}

/* Where the code of some libraries lies. dladdr is too slow to ask at every allocation. */
typedef struct {
    const char *name; /* a part of their file names */
    int count;
    uintptr_t starts[MOST_SEGMENTS], sizes[MOST_SEGMENTS];
} code_map;

static code_map openmp = {.name = "omp"}, loader = {.name = "ld-linux"},
                jansson = {.name = "jansson"};

static int map_library(struct dl_phdr_info *library, size_t size, void *user)
{
    code_map *map = user;
    if (!strstr(basename(library->dlpi_name), map->name))
        return 0;
    for (int i = 0; i < library->dlpi_phnum && map->count < MOST_SEGMENTS; i++) {
        if (library->dlpi_phdr[i].p_flags & PF_X) {
            map->starts[map->count] = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
            map->sizes[map->count++] = library->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void map_libraries(void)
{
    dl_iterate_phdr(map_library, &openmp);
    dl_iterate_phdr(map_library, &loader);
    dl_iterate_phdr(map_library, &jansson);
}

static bool lies_in(const code_map *map, const void *code)
{
    for (int i = 0; i < map->count; i++)
        if ((uintptr_t)code - map->starts[i] < map->sizes[i])
            return true;
    return false;
}

/* The OpenMP runtime ends the process when it is refused, and the loader keeps the memory of
 * threads. */
EARLY static bool is_watched(const void *caller)
{
    return watching && !is_starting && !lies_in(&openmp, caller) && !lies_in(&loader, caller);
}

/* Jansson 2.14 ignores a failure to double the buffer of its lexer, and then reads past its end. */
static bool may_be_janssons_lexer(const void *caller, size_t size)
{
    return size >= 32 && (size & (size - 1)) == 0 && lies_in(&jansson, caller);
}

EARLY static bool is_refused(void *caller, size_t size)
{
    if (!is_watched(caller) || may_be_janssons_lexer(caller, size))
        return false;
    pthread_mutex_lock(&lock);
    const bool refused = ++report.allocations == to_refuse;
    pthread_mutex_unlock(&lock);
    if (refused) {
        report.refused_to = library_of(caller);
        frame_count = backtrace(frames, MOST_FRAMES);
        errno = ENOMEM;
    }
    return refused;
}

EARLY static void *hold(void *block, void *caller)
{
    if (!block || !is_watched(caller))
        return block;
    pthread_mutex_lock(&lock);
    if (report.leaks == MOST_HELD)
        abort();
    holders[report.leaks] = caller;
    held[report.leaks++] = block;
    pthread_mutex_unlock(&lock);
    return block;
}

EARLY static void let_go(const void *block)
{
    if (!watching)
        return;
    pthread_mutex_lock(&lock);
    int64_t i = report.leaks - 1;
    while (i >= 0 && held[i] != block)
        i--;
    if (i >= 0) {
        held[i] = held[--report.leaks];
        holders[i] = holders[report.leaks];
    }
    pthread_mutex_unlock(&lock);
}

STAND_IN void *malloc(size_t size)
{
    return is_refused(CALLER, size) ? NULL : hold(real_malloc(size), CALLER);
}

STAND_IN void *calloc(size_t count, size_t size)
{
    return is_refused(CALLER, size) ? NULL : hold(real_calloc(count, size), CALLER);
}

STAND_IN void *realloc(void *block, size_t size)
{
    if (is_refused(CALLER, size))
        return NULL;
    let_go(block);
    return hold(real_realloc(block, size), CALLER);
}

STAND_IN int posix_memalign(void **block, size_t alignment, size_t size)
{
    void *made = is_refused(CALLER, size) ? NULL : hold(real_memalign(alignment, size), CALLER);
    if (made)
        *block = made;
    return made ? 0 : ENOMEM;
}

STAND_IN void free(void *block)
{
    let_go(block);
    real_free(block);
}

/* AddressSanitizer asks this of each new thread, and ends the process if it fails. */
STAND_IN int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    is_starting = true;
    int (*real)(pthread_t, pthread_attr_t *);
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_getattr_np");
    const int code = real(thread, attributes);
    is_starting = false;
    return code;
}

/* This heap counts leaks itself. LeakSanitizer would take the loader's blocks for ours. */
int __lsan_is_turned_off(void);         /* NOLINT(bugprone-reserved-identifier) */
STAND_IN int __lsan_is_turned_off(void) /* NOLINT(bugprone-reserved-identifier) */
{
    return 1;
}

void heap_watch(int64_t refuse)
{
    backtrace(frames, 1); /* its first call loads a library */
    report = (heap_report){0};
    frame_count = 0;
    to_refuse = refuse;
    watching = true;
}

heap_report heap_end_watch(void)
{
    watching = false;
    return report;
}

void heap_print_places(void)
{
    fprintf(stderr, "refused at these addresses, for addr2line:\n");
    backtrace_symbols_fd(frames, frame_count, fileno(stderr));
    fprintf(stderr, "leaked from these:\n");
    backtrace_symbols_fd(holders, (int)report.leaks, fileno(stderr));
}
