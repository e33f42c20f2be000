#include "backend/context.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "backend/cpu/placement.h"
#include "backend/cpu/processor.h"
#include "backend/gpu/gpu.h"
#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "comm/sameness.h"
#include "comm/timeline.h"

/* Enough to keep a large server busy, and few enough partial sums for a laptop. */
#define DETERMINISTIC_WORKERS 16

pleat_context_options context_default_options(void)
{
    return (pleat_context_options){
        .size = sizeof(pleat_context_options),
        .device = "cpu",
        .precision = "fp32",
        .workspace_limit = 512 * MIB,
        .tune_seconds = PLEAT_TUNE_DEFAULT,
    };
}

static pleat_status check_device(const char *device, const char *precision, pleat_error *error)
{
    if (device && strcmp(device, "cpu") != 0 && !gpu_is_named(device))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "unknown device '%s'; use cpu, cuda[:N] or opencl[:N]", device);
    if (precision && strcmp(precision, "fp32") != 0 && strcmp(precision, "bf16") != 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown precision '%s'; use fp32 or bf16",
                    precision);
    return PLEAT_OK;
}

static pleat_status check_options(const pleat_context_options *options, pleat_error *error)
{
    if (options->threads < 0 || options->threads > MAX_THREADS)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "threads is %" PRId64 ", but must be from 1 to %d",
                    options->threads, MAX_THREADS);
    if (options->workspace_limit < 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the workspace limit is negative");
    if (!isfinite(options->tune_seconds) ||
        (options->tune_seconds < 0 && options->tune_seconds != PLEAT_TUNE_DEFAULT))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the tuning time must be a finite number of seconds, 0 or more");
    return check_device(options->device, options->precision, error);
}

static const char *nonempty_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static char *choose_cache_dir(const char *requested)
{
    text_buffer path = {0};
    const char *own = requested ? requested : getenv("PLEAT_CACHE_DIR");
    if (own)
        text_append(&path, "%s", own);
    else if (nonempty_variable("XDG_CACHE_HOME"))
        text_append(&path, "%s/pleat/tuning", getenv("XDG_CACHE_HOME"));
    else if (nonempty_variable("HOME"))
        text_append(&path, "%s/.cache/pleat/tuning", getenv("HOME"));
    else
        text_append(&path, "%s", "");
    return path.chars;
}

/* The cost model is fitted to CPUs, but knows GPUs only from their data sheets. */
static double tune_seconds_of(const pleat_context_options *options)
{
    if (options->tune_seconds != PLEAT_TUNE_DEFAULT)
        return options->tune_seconds;
    return options->device && gpu_is_named(options->device) ? 1 : 0;
}

static pleat_status take_options(const pleat_context_options *options, const placement *place,
                                 pleat_context *made, pleat_error *error)
{
    TRY(check_options(options, error));
    const char *isa = options->isa ? options->isa : nonempty_variable("PLEAT_ISA");
    const kernel_table *kernels = kernels_select(isa);
    if (!kernels)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s '%s' is not one of portable, avx2, avx512 and neon",
                    options->isa ? "instruction set" : "PLEAT_ISA", isa);
    const int threads =
        (int)(options->threads ? options->threads : min64(place->threads, MAX_THREADS));
    made->cpu =
        (cpu_team){.kernels = kernels, .threads = threads, .workers = DETERMINISTIC_WORKERS};
    if (!options->deterministic) {
        made->cpu.workers = threads;
        made->cpu.caches = machine_caches();
        made->cpu.has_spare_adders = cpu_has_spare_adders();
    }
    made->deterministic = options->deterministic;
    made->arithmetic =
        options->precision && strcmp(options->precision, "bf16") == 0 ? VALUES_BF16 : VALUES_FP32;
    made->verbose = options->verbose;
    made->workspace_limit = options->workspace_limit;
    made->tune_seconds = tune_seconds_of(options);
    made->notice = options->notice;
    made->user = options->user;
    made->cache_dir = choose_cache_dir(options->cache_dir);
    made->placements = memory_zeroed(made->world.size, sizeof *made->placements);
    return made->cache_dir && made->placements ? PLEAT_OK
                                               : FAIL_MEMORY(error, sizeof *made, "a context");
}

static pleat_status open_device(const char *device, const comm *node, pleat_context *made,
                                pleat_error *error)
{
    snprintf(made->device, sizeof made->device, "%s", device ? device : "cpu");
    if (!gpu_is_named(made->device))
        return PLEAT_OK;
    TRY(gpu_open(device, node->rank, made->cache_dir, &made->gpu, error));
    if (made->gpu->facts.is_cpu)
        context_notice(made, "device %s is a CPU (%s); the device cpu is much faster",
                       made->gpu->name, made->gpu->facts.name);
    return PLEAT_OK;
}

/* Launchers bind ranks to cores, often to fewer than the user expects. */
static void share_placements(pleat_context *context, const comm *node, const placement *place,
                             bool threads_were_given)
{
    const int threads = context->cpu.threads;
    snprintf(context->placements[context->world.rank], sizeof *context->placements,
             "%s, %d thread%s%s%s", place->text, threads, threads > 1 ? "s" : "",
             context->gpu ? ", " : "", context->gpu ? context->gpu->name : "");
    /* Every other rank's text is zeros here, so a sum gathers them. */
    comm_all_reduce(&context->world, context->placements,
                    context->world.size * (int64_t)(sizeof *context->placements / sizeof(int64_t)),
                    SUM_INT64);
    int64_t busy = threads;
    comm_all_reduce(node, &busy, 1, SUM_INT64);
    if (context->world.size == 1 && !nonempty_variable("OMPI_COMM_WORLD_SIZE"))
        return;
    const char *const advice =
        "give each rank its share, as 'mpirun --bind-to none' or 'srun --cpus-per-task N' do";
    if (threads > place->own_cores && place->own_cores < place->node_cores)
        context_notice(context, "%d threads share %s; %s", threads, place->text, advice);
    else if (busy < place->node_cores && !threads_were_given)
        context_notice(context, "%d of this node's %d cores sit idle; %s",
                       place->node_cores - (int)busy, place->node_cores, advice);
}

/* A GPU's layers and losses exchange other messages than the CPU's. */
static pleat_status check_ranks_agree(const pleat_context *c, const char *device,
                                      pleat_error *error)
{
    TRY(comm_check_same(&c->world, "pleat's version", PLEAT_VERSION, error));
    TRY(comm_check_same(&c->world, "the precision", c->arithmetic == VALUES_BF16 ? "bf16" : "fp32",
                        error));
    TRY(comm_check_same(&c->world, "the kind of device",
                        device && gpu_is_named(device) ? "a GPU" : "the CPU", error));
    return comm_check_same(&c->world, "deterministic mode", c->deterministic ? "on" : "off", error);
}

pleat_status context_create(const transport *via, transport_handle group,
                            const pleat_context_options *options, pleat_context **context,
                            pleat_error *error)
{
    fabric stand_in;
    pleat_context *made = calloc(1, sizeof *made);
    comm world = comm_start(made ? &made->fabric : &stand_in, via, group);
    comm node = comm_split(&world, SAME_NODE);
    const placement place = placement_find(&node);
    if (made) {
        made->world = world;
        made->fabric.recorder = world.size > 1 ? calloc(1, sizeof(step_recorder)) : NULL;
        pthread_mutex_init(&made->lock, NULL);
    }
    const bool is_made = made && (world.size == 1 || made->fabric.recorder);
    pleat_status status = comm_agree(&world,
                                     is_made ? take_options(options, &place, made, error)
                                             : FAIL_MEMORY(error, sizeof *made, "a context"),
                                     error);
    if (status == PLEAT_OK)
        status = check_ranks_agree(made, options->device, error);
    if (status == PLEAT_OK)
        status = comm_agree(&world, open_device(options->device, &node, made, error), error);
    if (status == PLEAT_OK)
        made->cpu.caches = share_of_caches(made->cpu.caches, node.size, made->cpu.threads);
    if (status == PLEAT_OK)
        share_placements(made, &node, &place, options->threads || place.asked);
    comm_free(&node);
    if (status == PLEAT_OK)
        *context = made;
    else if (made)
        context_destroy(made);
    else
        comm_free(&world);
    return status;
}

void context_begin_alone(const pleat_context *whole, pleat_context *alone)
{
    *alone = (pleat_context){.cpu = whole->cpu,
                             .gpu = whole->gpu,
                             .placements = whole->placements + whole->world.rank,
                             .deterministic = whole->deterministic,
                             .verbose = whole->verbose,
                             .arithmetic = whole->arithmetic,
                             .precision_caveat = whole->precision_caveat,
                             .workspace_limit = whole->workspace_limit,
                             .tune_seconds = whole->tune_seconds,
                             .cache_dir = whole->cache_dir,
                             .notice = whole->notice,
                             .user = whole->user};
    /* It plans as a lone process would, so that its bits do not depend on the number of ranks. */
    if (!whole->deterministic)
        alone->cpu.caches = machine_caches();
    memcpy(alone->device, whole->device, sizeof alone->device);
    alone->world = comm_start(&alone->fabric, NULL, whole->world.handle);
    pthread_mutex_init(&alone->lock, NULL);
}

void context_end_alone(pleat_context *alone)
{
    while (alone->notes) {
        tuning_note *note = alone->notes;
        alone->notes = note->next;
        free(note);
    }
    pthread_mutex_destroy(&alone->lock);
    comm_free(&alone->world);
}

void context_destroy(pleat_context *context)
{
    if (!context)
        return;
    context_end_alone(context);
    gpu_release(context->gpu);
    free(context->fabric.recorder);
    free(context->placements);
    free(context->cache_dir);
    free(context);
}

void context_notice(const pleat_context *context, const char *format, ...)
{
    if (!context->notice)
        return;
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    context->notice(context->user, text);
}
