#include "filter/choice.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "filter/band.h"

enum { MOST_WINOGRAD_WEIGHTS = 512 };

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

bool method_fits(const filter_problem *problem, const filter_method *m, int64_t filters,
                 int64_t rows, int threads, memory_limit limit)
{
    return bytes_needed(problem, m, filters, rows, threads, limit) <= limit.bytes;
}

int64_t least_direct_bytes(const filter_problem *problem)
{
    const filter_method direct = {
        FILTER_DIRECT, problem->image.value_bytes, problem->t, problem->r, problem->s, .depth = 1};
    return bytes_needed(problem, &direct, 1, 1, 1, (memory_limit){0});
}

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

int64_t method_least_rows(const filter_method *m, int64_t rows)
{
    return min64(method_row_unit(m), rows);
}

int64_t filters_that_fit(const filter_problem *problem, const filter_method *m, int64_t filters,
                         int64_t rows, int threads, memory_limit memory)
{
    int64_t most = 0;
    for (int64_t too_many = filters + 1; most + 1 < too_many;) {
        const int64_t middle = most + (too_many - most) / 2;
        *(method_fits(problem, m, middle, rows, threads, memory) ? &most : &too_many) = middle;
    }
    return most;
}

static void consider_method(const method_request *want, filter_method m, method_search *best)
{
    const int64_t rows = method_least_rows(&m, want->rows);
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

method_search search_methods(const method_request *want)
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

pleat_status parse_algorithm(const char *text, method_request *want, pleat_error *error)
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

pleat_status inspect_bank(const pleat_filter_bank *bank, method_request *want, pleat_error *error)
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
