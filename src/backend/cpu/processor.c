#include "backend/cpu/processor.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/text.h"

enum { PEAK_ROUNDS = 1 << 16 };

typedef double peak_loop(int64_t rounds);

static void run_fma_loop(const void *loop, int64_t item, int thread)
{
    (*(peak_loop *const *)loop)(PEAK_ROUNDS);
}

double cpu_measure_peak(const cpu_team *cpu, value_type arithmetic, double seconds)
{
    peak_loop *const loop =
        arithmetic == VALUES_BF16 ? cpu->kernels->bf16->fma_loop : cpu->kernels->fma_loop;
    const int64_t items = (int64_t)64 * cpu->threads;
    const double start = clock_seconds();
    double operations = 0;
    do {
        parallel_for(cpu->threads, items, run_fma_loop, &loop);
        operations += loop(1) * PEAK_ROUNDS * (double)items;
    } while (clock_seconds() - start < seconds);
    return operations / (clock_seconds() - start);
}

/* AMD's can from Zen 5 on. Earlier ones have such adders too, but are not known to feed them. */
bool cpu_has_spare_adders(void)
{
#ifdef __x86_64__
    enum { ZEN_5 = 0x1a };
    unsigned version, other[3];
    if (__builtin_cpu_is("amd") && __get_cpuid(1, &version, &other[0], &other[1], &other[2]))
        return (version >> 8 & 0xf) + (version >> 20 & 0xff) >= ZEN_5;
#endif
    return false;
}

static cpu_name model_name = {"unknown"};

static void read_model_name(void)
{
    cpu_name name = model_name;
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    /* A virtual machine may give many processors one name, and Arm gives none. */
    static const char *const numbered[] = {"cpu family", "model", "CPU implementer", "CPU part"};
    cpu_name numbers = {""};
    /* The first processor's entry ends at a blank line. */
    for (char line[4096]; fgets(line, sizeof line, file) && line[0] != '\n';) {
        slice value = slice_of(line);
        const slice key = slice_trim(slice_cut(&value, ":"));
        if (slice_equals(key, "model name"))
            snprintf(name.chars, sizeof name.chars, "%.*s", SLICE_ARGS(slice_trim(value)));
        const size_t length = strlen(numbers.chars);
        for (int64_t i = 0; i < COUNT_OF(numbered); i++)
            if (slice_equals(key, numbered[i]))
                snprintf(numbers.chars + length, sizeof numbers.chars - length, ", %s %.*s",
                         numbered[i], SLICE_ARGS(slice_trim(value)));
    }
    const size_t length = strlen(name.chars);
    snprintf(name.chars + length, sizeof name.chars - length, "%s", numbers.chars);
    fclose(file);
    model_name = name;
}

cpu_name cpu_model_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_model_name);
    return model_name;
}
