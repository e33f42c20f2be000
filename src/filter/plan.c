#include "filter/plan.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "filter/array_source.h"
#include "filter/band.h"
#include "planner/strips.h"

#define USUAL_MEMORY (512 * MIB)
enum { LEAST_GOOD_ROWS = 16, MOST_HALO_ROWS = 1024 };

typedef struct {
    const method_request *want;
    int threads;
    bool image_in_memory;
} whole_job;

static job_cost price_split(const void *shared, rank_split split)
{
    const whole_job *job = shared;
    method_request share = *job->want;
    share.filters = ceil_div(share.filters, split.filter);
    share.rows = ceil_div(share.rows, split.spatial);
    return (job_cost){1e-9 * search_methods(&share).cost / job->threads,
                      split_bytes_moved(share.problem, split, job->image_in_memory)};
}

/* Gives up threads, then filters, until bands of a useful height fit; then makes them taller. */
static void fit_pieces(filter_plan *plan, int64_t good_rows, const method_request *want)
{
    const memory_limit memory = want->memory;
    const filter_problem *problem = &plan->problem;
    const filter_method *m = &plan->method;
    const int64_t filters = range_size(filter_plan_filters(plan, 0)), unit = method_row_unit(m);
    const int64_t strip = range_size(filter_plan_strip(plan, 0));
    int64_t rows = method_least_rows(m, strip);
    while (plan->threads > 1 && !method_fits(problem, m, 1, rows, plan->threads, memory))
        plan->threads--;
    const int64_t useful = min64(round_up(LEAST_GOOD_ROWS, unit), strip);
    rows = method_fits(problem, m, 1, useful, plan->threads, memory) ? useful : rows;
    plan->set_filters =
        even_block(filters, filters_that_fit(problem, m, filters, rows, plan->threads, memory));

    const int64_t row_bytes =
        max64((plan->set_filters + 1) * m->depth * problem->q * m->value_bytes, 1);
    const int64_t wanted =
        max64(want->backend->band_bytes(plan->threads) / row_bytes,
              max64(good_rows, m->algorithm != FILTER_FFT ? min64(4 * m->r, MOST_HALO_ROWS) : 0));
    /* Winograd shares out rows, and never filters. */
    const int64_t shared =
        m->algorithm == FILTER_WINOGRAD ? (int64_t)2 * LEAST_GOOD_ROWS * plan->threads : 0;
    const int64_t step = m->algorithm == FILTER_FFT ? unit : LEAST_GOOD_ROWS;
    for (int64_t more = max64(wanted, shared) / step * step; more > rows;
         more = more * 7 / 8 / step * step)
        if (method_fits(problem, m, plan->set_filters, min64(more, strip), plan->threads, memory))
            rows = more;
    plan->band_rows = min64(rows, strip);
}

static bool can_read_in_place(const filter_plan *plan, const method_request *want)
{
    const filter_problem *problem = &plan->problem;
    const int64_t more = filter_engine_source_bytes(&plan->method, plan->threads);
    const memory_limit rest = {want->memory.bytes - more + band_bytes(problem, 1, plan->band_rows),
                               want->memory.strict};
    return more > 0 && want->backend->is_host && problem->depth.index < 0 &&
           method_fits(problem, &plan->method, plan->set_filters, plan->band_rows, plan->threads,
                       rest);
}

pleat_status filter_plan_create(const pleat_context *context, int threads, const raster *image,
                                bool in_memory, const pleat_filter_bank *bank,
                                const pleat_filter_options *options, filter_plan *plan,
                                pleat_error *error)
{
    *plan = (filter_plan){.threads = threads, .strip_unit = 1};
    const filter_problem *problem = &plan->problem;
    TRY(problem_of(&image->shape, bank, options, &plan->problem, error));
    const bool automatic = !options->parallel || strcmp(options->parallel, "auto") == 0;
    if (!automatic)
        TRY(split_parse_one_image(options->parallel, context->world.size, &plan->split, error));
    if (options->memory < 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the memory limit is negative");
    const int64_t roomy =
        USUAL_MEMORY + 4 * band_bytes(problem, 1, 1) +
        32 * (int64_t)fmin(bank_taps(bank), (double)MAX_ELEMENTS) * problem->image.value_bytes;
    const bool whole = context->deterministic;
    const compute_device device = context_device(context);
    method_request want = {
        filter_backend_of(&device), problem, problem->k, problem->p,
        .memory = {options->memory ? options->memory - image->buffer_bytes : roomy,
                   options->memory > 0}};
    if (context->arithmetic == VALUES_BF16 && problem->image.value_bytes == 4 && problem->t == 1)
        want.narrowest = SPECTRUM_FP16;
    TRY(parse_algorithm(options->algo, &want, error));
    TRY(inspect_bank(bank, &want, error));
    if (automatic)
        plan->split = choose_strips(context, context->world.size, price_split,
                                    &(whole_job){&want, threads, in_memory});
    if (!whole) {
        want.filters = range_size(filter_plan_filters(plan, 0));
        want.rows = range_size(filter_plan_strip(plan, 0));
    }

    const method_search best = search_methods(&want);
    if (best.least_bytes == INT64_MAX)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "the kernel is too long for an FFT");
    if (isinf(best.cost))
        return FAIL(error, PLEAT_ERROR_MEMORY,
                    "the memory limit is too low: this job needs at least %" PRId64 "K",
                    ceil_div(best.least_bytes + image->buffer_bytes, KIB));
    if (best.cost > 3 * best.unlimited_cost)
        context_notice(context, "with more memory, this would compute about %.0f times as fast",
                       best.cost / best.unlimited_cost);
    plan->method = best.method;
    plan->strip_unit = whole ? method_row_unit(&plan->method) : 1;
    fit_pieces(plan, image->good_rows, &want);
    plan->reads_in_place =
        context->world.size == 1 && is_plain_array(image) && can_read_in_place(plan, &want);
    /* No buffer then grows with the rows, and threads wait for each other less often. */
    if (plan->reads_in_place)
        plan->band_rows = min64(4 * plan->band_rows, problem->p);
    return PLEAT_OK;
}

range filter_plan_filters(const filter_plan *plan, int rank)
{
    return share_range(rank % plan->split.filter, plan->split.filter, plan->problem.k);
}

range filter_plan_strip(const filter_plan *plan, int rank)
{
    const int64_t p = plan->problem.p, unit = plan->strip_unit;
    const range units =
        share_range(rank / plan->split.filter, plan->split.spatial, ceil_div(p, unit));
    return (range){min64(units.first * unit, p), min64(units.end * unit, p)};
}
