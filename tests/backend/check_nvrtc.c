/* Compiles every variant of every program as the CUDA driver would, and fails if one does not
 * compile or keeps anything in local memory. It needs NVRTC, but no device.
 *
 *     check_nvrtc ARCH [-v [PROGRAM]]
 *
 * -v prints the compiler's reports. With a program's name it compiles only that.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/nvrtc.h"
#include "backend/gpu/programs.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "conv_check.h"

typedef struct {
    nvrtc compiler;
    int arch;
    bool verbose;
    const char *only;      /* or NULL */
    int *kernels, *faults; /* by slot */
} job;

static int count_of(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

static void compile_slot(const void *shared, int64_t slot, int thread)
{
    const job *j = shared;
    const gpu_program program = (gpu_program)(slot / MAX_PROGRAM_VARIANTS);
    const int variant = (int)(slot % MAX_PROGRAM_VARIANTS);
    if (!program_has_variant(program, variant) || (j->only && program != program_named(j->only)))
        return;
    char *source = program_source(cuda_driver.prelude, program, variant), *log = NULL;
    kernel_binary binary = {0};
    pleat_error error;
    const bool compiled = nvrtc_compile(&j->compiler, j->arch, source, &binary, &log, &error) == 0;
    const char *report = log ? log : compiled ? "" : error.message;
    const int kernels = j->kernels[slot] = count_of(report, "Compiling entry function");
    j->faults[slot] =
        !compiled || kernels == 0 || count_of(report, "warning") > 0 ||
        count_of(report, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads") !=
            kernels;
    if (j->faults[slot] || j->verbose)
        printf("%s %s-%d:\n%s\n", j->faults[slot] ? "FAILED" : "passed", program_name(program),
               variant, report);
    free(source);
    free(log);
    free(binary.bytes);
}

int main(int argc, char **argv)
{
    enum { NEWEST_CUDA = 14 };
    job j = {.arch = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 90,
             .verbose = argc > 2,
             .only = argc > 3 ? argv[3] : NULL};
    pleat_error error;
    if (nvrtc_load(NEWEST_CUDA, &j.compiler, &error) != PLEAT_OK) {
        printf("skipped: %s\n", error.message);
        return SKIPPED;
    }
    const int slots = program_count() * MAX_PROGRAM_VARIANTS;
    int *kernels = j.kernels = memory_zeroed(slots, sizeof *kernels);
    int *faults = j.faults = memory_zeroed(slots, sizeof *faults);
    parallel_for(2, slots, compile_slot, &j);
    int programs = 0, total = 0, failed = 0;
    for (int slot = 0; slot < slots; slot++) {
        programs += kernels[slot] > 0;
        total += kernels[slot];
        failed += faults[slot];
    }
    printf("NVRTC %d.%d, sm_%d: %d kernels in %d programs; %d programs failed\n", j.compiler.major,
           j.compiler.minor, j.arch, total, programs, failed);
    free(kernels);
    free(faults);
    return failed > 0 || total == 0;
}
