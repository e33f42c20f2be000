#include "filter/plan.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "filter/array_source.h"
#include "filter/backend.h"
#include "filter/band.h"
#include "planner/strips.h"

#define USUAL_MEMORY (512 * MIB)
enum { LEAST_GOOD_ROWS = 16, MOST_HALO_ROWS = 1024, MOST_WINOGRAD_WEIGHTS = 512 };

static const char *const algorithm_names[] = {"direct", "separable", "fft", "winograd"};

void method_name(const filter_method *m, char *name, size_t size)
{
    if (m->algorithm == FILTER_FFT)
        snprintf(name, size, "fft-%s%" PRId64 "x%" PRId64, has_fp16_spectra(m) ? "fp16-" : "",
                 m->tile_h, m->tile_w);
    else
        snprintf(name, size, "%s", algorithm_names[m->algorithm]);
}

int64_t filter_plan_result_stride(const filter_problem *problem, int64_t planes, int64_t rows)
{
    return float_bytes(odd_lines(planes * rows * problem->q * problem->image.value_bytes / 4));
}

/* A limit that the caller gave also covers what only a hard image takes. */
typedef struct {
    int64_t bytes;
    bool strict;
} memory_limit;

static int64_t bytes_needed(const filter_problem *problem, const filter_method *m, int64_t filters,
                            int64_t rows, int threads, memory_limit limit)
{
    int64_t spectra;
    if (!checked_product((int64_t[]){filters, method_planes(m), m->tile_h, m->tile_w}, 4, &spectra))
        return INT64_MAX / 2;
    return filter_engine_bytes(m, filters, threads) + band_bytes(problem, m->depth, rows) +
           filters * filter_plan_result_stride(problem, m->depth, rows) +
           (limit.strict ? filter_engine_reserve_bytes(m, filters, threads) : 0);
}

static bool fits(const filter_problem *problem, const filter_method *m, int64_t filters,
                 int64_t rows, int threads, memory_limit limit)
{
    return bytes_needed(problem, m, filters, rows, threads, limit) <= limit.bytes;
}

/* What the choice of a method looks at. */
typedef struct {
    const filter_backend *backend;
    const filter_problem *problem;
    int64_t filters, rows; /* of one rank */
    memory_limit memory;
    int algorithm;          /* that was asked for, or -1 */
    int64_t tile_h, tile_w; /* that were asked for, or 0 */
    bool separable, suits_winograd;
    spectrum_type widest, narrowest; /* that an FFT may have */
} method_request;

/* The next multiple of 16 that the back end's FFT takes. */
static int64_t next_tile_side(const method_request *want, int64_t after)
{
    int64_t best = INT64_MAX;
    for (int64_t odd = 1; odd <= want->backend->largest_odd_factor; odd += 2) {
        int64_t side = 16 * odd;
        while (side <= after)
            side *= 2;
        best = min64(best, side);
    }
    return best;
}

static int64_t longest_tile_side(const method_request *want)
{
    return want->backend->longest_tile_side(want->problem->image.value_bytes);
}

/* Nanoseconds of one core for a vector of 64 bytes, fitted roughly on AVX-512. It depends on
 * nothing about the machine, so that every rank count comes to the same choice. */
static double method_cost(const method_request *want, const filter_method *m, int64_t set)
{
    const filter_problem *problem = want->problem;
    const double k = (double)want->filters, planes = (double)problem_result_planes(problem);
    const double vector = 64.0 / m->value_bytes;
    const double results = k * planes * (double)want->rows * ceil((double)problem->q / vector);
    /* Of reading the planes that two blocks share. */
    const double halos = 4 * results / (double)set * (double)(m->t - 1) / (double)m->depth;
    const double tap = k >= 4 ? 0.31 : m->r >= 3 || (m->r == 1 && m->t >= 3) ? 0.36 : 0.6;
    if (m->algorithm == FILTER_DIRECT)
        return halos + results * ((m->r > 1 ? (double)m->t : 1) + (double)method_weights(m) * tap);
    if (m->algorithm == FILTER_WINOGRAD)
        return results * (1 + (double)(ceil_div(m->r, TAP_ROWS) * m->s) * (0.95 + 5 / (double)set));
    if (m->algorithm == FILTER_SEPARABLE)
        return results * (3 + 0.35 * (double)m->r + 0.6 * (double)m->s);
    const double pairs = planes / (double)m->depth *
                         (double)ceil_div(want->rows, method_row_unit(m)) *
                         (double)ceil_div(problem->q, 2 * method_tile_cols(m));
    return halos + want->backend->fft_cost(m, (fft_work){pairs, k, (double)set});
}

static int64_t least_rows(const filter_method *m, int64_t rows)
{
    return min64(method_row_unit(m), rows);
}

/* The most filters, up to `filters`, that fit at once; 0 if not even one does. */
static int64_t filters_that_fit(const filter_problem *problem, const filter_method *m,
                                int64_t filters, int64_t rows, int threads, memory_limit memory)
{
    int64_t most = 0;
    for (int64_t too_many = filters + 1; most + 1 < too_many;) {
        const int64_t middle = most + (too_many - most) / 2;
        *(fits(problem, m, middle, rows, threads, memory) ? &most : &too_many) = middle;
    }
    return most;
}

typedef struct {
    filter_method method;
    double cost, unlimited_cost; /* the least that fits in memory, and the least of all */
    int64_t least_bytes;
} method_search;

static void consider_method(const method_request *want, filter_method m, method_search *best)
{
    const int64_t rows = least_rows(&m, want->rows);
    const int64_t set = filters_that_fit(want->problem, &m, want->filters, rows, 1, want->memory);
    best->least_bytes =
        min64(best->least_bytes, bytes_needed(want->problem, &m, 1, rows, 1, want->memory));
    best->unlimited_cost = fmin(best->unlimited_cost, method_cost(want, &m, want->filters));
    if (set > 0 && method_cost(want, &m, set) < best->cost) {
        best->method = m;
        best->cost = method_cost(want, &m, set);
    }
}

/* With blocks of several depths, if the filters are 3-D. The kernels like multiples of 8. */
static void consider(const method_request *want, filter_method m, method_search *best)
{
    const filter_problem *p = want->problem;
    if (want->algorithm >= 0 && want->algorithm != (int)m.algorithm)
        return;
    m.value_bytes = p->image.value_bytes;
    m.t = p->t;
    m.r = p->r;
    m.s = p->s;
    const int64_t deepest = p->t > 1 ? 4 * p->t + 8 : 1;
    for (int64_t depth = 1; depth <= deepest && depth / 2 < p->o; depth *= 2) {
        m.depth = min64(round_up(even_block(p->o, depth), min64(depth, 8)), p->o);
        consider_method(want, m, best);
    }
}

static void consider_tile(const method_request *want, int64_t h, int64_t w, method_search *best)
{
    for (spectrum_type type = want->widest; type <= want->narrowest; type++)
        consider(want, (filter_method){FILTER_FFT, .tile_h = h, w, type}, best);
}

static method_search search_methods(const method_request *want)
{
    const filter_problem *problem = want->problem;
    const int64_t r = problem->r, s = problem->s;
    method_search best = {.cost = INFINITY, .unlimited_cost = INFINITY, .least_bytes = INT64_MAX};
    consider(want, (filter_method){.algorithm = FILTER_DIRECT}, &best);
    if (want->separable)
        consider(want, (filter_method){.algorithm = FILTER_SEPARABLE}, &best);
    if (want->suits_winograd)
        consider(want, (filter_method){.algorithm = FILTER_WINOGRAD}, &best);
    if (!want->backend->chooses_fft && want->algorithm != FILTER_FFT &&
        want->narrowest == SPECTRUM_WHOLE)
        return best;
    if (want->tile_h) {
        consider_tile(want, want->tile_h, want->tile_w, &best);
        return best;
    }
    const int64_t tallest =
        min64(next_tile_side(want, want->rows + r - 2), longest_tile_side(want));
    const int64_t widest = min64(next_tile_side(want, problem->q + s - 2), longest_tile_side(want));
    for (int64_t h = next_tile_side(want, r - 1); h <= min64(tallest, 32 * r + 32);
         h = next_tile_side(want, h))
        for (int64_t w = next_tile_side(want, s - 1); w <= min64(widest, 32 * s + 96);
             w = next_tile_side(want, w))
            consider_tile(want, h, w, &best);
    return best;
}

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

static pleat_status parse_algorithm(const char *text, method_request *want, pleat_error *error)
{
    want->algorithm = -1;
    if (!text || strcmp(text, "auto") == 0)
        return PLEAT_OK;
    slice variant = slice_of(text);
    const slice name = slice_cut(&variant, "-");
    slice after_type = variant;
    if (slice_equals(name, "fft") && variant.start &&
        slice_equals(slice_cut(&after_type, "-"), "fp16")) {
        if (want->narrowest != SPECTRUM_FP16)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "%s needs the precision bf16, an image that is not fp64, and flat filters",
                        text);
        want->widest = SPECTRUM_FP16;
        variant = after_type;
    }
    for (int i = 0; i < COUNT_OF(algorithm_names); i++)
        want->algorithm = slice_equals(name, algorithm_names[i]) ? i : want->algorithm;
    int64_t tile[2];
    const int sides = variant.start ? slice_to_sizes(variant, tile, 2) : 0;
    if (want->algorithm < 0 || (variant.start && (want->algorithm != FILTER_FFT || !sides)))
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "filtering is by auto, direct, separable, winograd or fft[-fp16][-HxW], not '%s'",
            text);
    if (!sides)
        return PLEAT_OK;
    want->narrowest = want->widest;
    want->tile_h = tile[0];
    want->tile_w = tile[sides - 1];
    if (want->tile_h != next_tile_side(want, max64(want->tile_h, want->problem->r) - 1) ||
        want->tile_w != next_tile_side(want, max64(want->tile_w, want->problem->s) - 1) ||
        max64(want->tile_h, want->tile_w) > longest_tile_side(want))
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: a tile's sides are %s times a power of two, up to %" PRId64
                    ", and no shorter than the kernel's",
                    text, want->backend->tile_sides, longest_tile_side(want));
    return PLEAT_OK;
}

static pleat_status inspect_bank(const pleat_filter_bank *bank, method_request *want,
                                 pleat_error *error)
{
    const int size = want->problem->image.value_bytes;
    const int64_t taps = bank_filter_weights(bank);
    int64_t f = 0;
    while (f < bank->k && bank_is_separable(bank, f, size))
        f++;
    want->separable = f == bank->k;
    want->suits_winograd = want->backend->is_host && size == 8 && bank->t == 1 &&
                           bank->r >= TAP_ROWS && bank_taps(bank) <= MOST_WINOGRAD_WEIGHTS;
    if (want->algorithm == FILTER_WINOGRAD && !want->suits_winograd)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "winograd filters an fp64 image on the CPU, with flat kernels of at least %d "
                    "rows and at most %d weights",
                    TAP_ROWS, MOST_WINOGRAD_WEIGHTS);
    if (want->algorithm == FILTER_FFT && bank->t > 1 && !want->backend->is_host)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "only the CPU has an FFT for 3-D kernels");
    if (bank_taps(bank) > (double)MAX_ELEMENTS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "the kernel is too large for any algorithm but separable");
    if (want->algorithm == FILTER_SEPARABLE && bank->t > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "of 3-D kernels, only gaussian and box are separable");
    if (want->algorithm == FILTER_SEPARABLE && !want->separable)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "filter %" PRId64 " is not separable in fp%d: it is no column times a row", f,
                    8 * size);
    for (int64_t i = 0; i < bank->k * taps; i++)
        if (fabs(bank->weights[i]) > (size == 8 ? 1e290 : 1e28))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "a weight of %g in filter %" PRId64 " is too large for an fp%d image",
                        bank->weights[i], i / taps, 8 * size);
    return PLEAT_OK;
}

/* Gives up threads, then filters, until bands of a useful height fit; then makes them taller. */
static void fit_pieces(filter_plan *plan, int64_t good_rows, const method_request *want)
{
    const memory_limit memory = want->memory;
    const filter_problem *problem = &plan->problem;
    const filter_method *m = &plan->method;
    const int64_t filters = range_size(filter_plan_filters(plan, 0)), unit = method_row_unit(m);
    const int64_t strip = range_size(filter_plan_strip(plan, 0));
    int64_t rows = least_rows(m, strip);
    while (plan->threads > 1 && !fits(problem, m, 1, rows, plan->threads, memory))
        plan->threads--;
    const int64_t useful = min64(round_up(LEAST_GOOD_ROWS, unit), strip);
    rows = fits(problem, m, 1, useful, plan->threads, memory) ? useful : rows;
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
        if (fits(problem, m, plan->set_filters, min64(more, strip), plan->threads, memory))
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
           fits(problem, &plan->method, plan->set_filters, plan->band_rows, plan->threads, rest);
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
