/* Checking a result, as it was saved, against the definition: plain loops in fp64 on one thread. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/memory.h"
#include "filter/accuracy.h"
#include "filter/band.h"
#include "filter/run.h"

/* Multiply-adds that take some seconds. A larger job is checked on evenly spread rows. */
#define MOST_WORK 4e9

/* A pixel or a sum, and the same for magnitudes: what the error is measured against. */
typedef struct {
    double value, magnitude;
} term;

enum { MOST_ROWS = 16 }; /* that are checked together, unless the image is best read in more */

typedef struct {
    const filter_request *request;
    const filter_problem *problem;
    pleat_filter_report *report;
    int fd;
    /* The band has one plane of pixels, with nothing beside its rows. */
    filter_problem columns;
    band in;
    band_place held;
    double tolerance;
    double *weights; /* of the filter at hand, as the bank has them, flipped if they are to be */
    /* Rows, as wide as the padded image: */
    double *saved, *values, *magnitudes;
    term *part, *pixels;
    term *expected, *scaled; /* as many of them as are checked together */
    /* Of the result that passes its tolerance by the most: */
    double wrong_by, allowed;
} checker;

/* Adds one sum of `taps` terms to each of `cols` sums. */
static void add_products(const double *weights, int64_t taps, double unit, const term *pixels,
                         int64_t cols, term *part, term *sums)
{
    memset(part, 0, (size_t)cols * sizeof *part);
    for (int64_t j = 0; j < taps; j++) {
        const double weight = weights[j] * unit;
        for (int64_t x = 0; x < cols; x++) {
            part[x].value += weight * pixels[x + j].value;
            part[x].magnitude += fabs(weight) * pixels[x + j].magnitude;
        }
    }
    for (int64_t x = 0; x < cols; x++)
        sums[x] = (term){sums[x].value + part[x].value, sums[x].magnitude + part[x].magnitude};
}

/* From the middle of `values` and `magnitudes` to all of `pixels`. */
static void pad_pixels(const checker *c)
{
    const filter_problem *p = c->problem;
    band_pad_row(p, sizeof(double), c->values);
    band_pad_row(p, sizeof(double), c->magnitudes);
    for (int64_t x = 0; x < p->q + p->s - 1; x++)
        c->pixels[x] = (term){c->values[x], c->magnitudes[x]};
}

/* Adds what plane z of the filter gives row y of the band's results. */
static void add_plane(const checker *c, int64_t z, int64_t y, double unit, term *sums)
{
    const filter_problem *p = c->problem;
    const pleat_filter_bank *bank = c->request->bank;
    double *const values = c->values + p->left, *const magnitudes = c->magnitudes + p->left;
    const double scale = unit * (bank->factored && bank->is_3d ? c->weights[p->r + p->s + z] : 1);
    for (int64_t i = 0; i < p->r; i++) {
        const double weight = bank->factored ? c->weights[i] * scale : 1;
        const bool adds = bank->factored && i > 0;
        for (int64_t x = 0; x < p->image.w; x++) {
            const double product = weight * real_at(c->in.values, p->image.value_bytes,
                                                    (y + i) * c->in.row_stride + x);
            values[x] = adds ? values[x] + product : product;
            magnitudes[x] = adds ? magnitudes[x] + fabs(product) : fabs(product);
        }
        if (bank->factored && i < p->r - 1)
            continue;
        pad_pixels(c);
        add_products(c->weights + (bank->factored ? p->r : (z * p->r + i) * p->s), p->s,
                     bank->factored ? 1 : unit, c->pixels, p->q, c->part, sums);
    }
}

static pleat_status sum_rows(checker *c, band_place at, double unit, term *sums, pleat_error *error)
{
    const filter_problem *p = c->problem;
    memset(sums, 0, (size_t)(range_size(at.rows) * p->q) * sizeof *sums);
    for (int64_t z = 0; z < p->t; z++) {
        const int64_t from =
            boundary_index(p->boundary, at.planes.first - p->front + z, p->depth.size);
        if (from < 0)
            continue;
        const band_place plane = {
            problem_plane(p, at.volume, p->depth.size, from), {0, 1}, at.rows};
        if (memcmp(&plane, &c->held, sizeof plane) != 0)
            TRY(band_fill(&c->in, &c->request->image, plane, 1, error));
        c->held = plane;
        for (int64_t y = 0; y < range_size(at.rows); y++)
            add_plane(c, z, y, unit, sums + y * p->q);
    }
    return PLEAT_OK;
}

/* `expected` is `unit` times the plain sum. An infinity stands for anything past the largest value.
 */
static void compare(checker *c, double actual, term expected, double unit)
{
    const filter_problem *p = c->problem;
    const value_limits limits = limits_of(p->image.value_bytes);
    const double most = limits.most * unit, size = fabs(expected.value);
    double difference = fabs(actual * unit - expected.value), allowed = 0;
    if (!isfinite(size))
        difference = actual == expected.value || (isnan(actual) && isnan(size)) ? 0 : INFINITY;
    else if (isinf(actual))
        difference = fmax(most - (actual > 0 ? expected.value : -expected.value), 0);
    difference = isnan(difference) ? INFINITY : difference;
    /* Denormals have fewer digits, and in fp64 each product may be one. */
    const double grain =
        limits.least * (p->image.value_bytes == 8 ? bank_taps(c->request->bank) : 2);
    if (isfinite(size) && (expected.magnitude > 0 || p->image.value_bytes == 8))
        allowed = c->tolerance * expected.magnitude + grain;

    pleat_filter_report *report = c->report;
    report->largest_difference = fmax(report->largest_difference, difference / unit);
    if (size <= most)
        report->largest_value = fmax(report->largest_value, size / unit);
    if (difference > grain)
        report->relative_difference =
            fmax(report->relative_difference, difference / expected.magnitude);
    if (difference > allowed && difference / unit > c->wrong_by) {
        c->wrong_by = difference / unit;
        c->allowed = allowed / unit;
    }
}

static double unit_against_overflow(const checker *c)
{
    double gain = 1;
    for (int64_t i = 0; i < bank_filter_weights(c->request->bank); i++)
        gain += fabs(c->weights[i]);
    return unit_for(gain) / 2;
}

static pleat_status check_filter(checker *c, int64_t filter, band_place at, pleat_error *error)
{
    const filter_problem *p = c->problem;
    const sink *out = &c->request->out;
    const int64_t q = p->q, plane = problem_plane(p, at.volume, p->o, at.planes.first);
    const int size = p->image.value_bytes;
    TRY(sum_rows(c, at, 1, c->expected, error));
    double unit = 1;
    for (int64_t i = 0; i < range_size(at.rows) * q; i++) {
        if (i % q == 0)
            TRY(sink_read(out, c->fd, sink_offset(out, filter, plane, at.rows.first + i / q),
                          (char *)c->saved, q * size, error));
        const bool overflowed = size == 8 && !isfinite(c->expected[i].magnitude);
        if (overflowed && unit == 1)
            TRY(sum_rows(c, at, unit = unit_against_overflow(c), c->scaled, error));
        compare(c, real_at(c->saved, size, i % q), (overflowed ? c->scaled : c->expected)[i],
                overflowed ? unit : 1);
    }
    c->report->values_checked += range_size(at.rows) * q;
    return PLEAT_OK;
}

/* Up to `count` rows from row `first` of all planes of results, and within its plane. */
static pleat_status check_rows(checker *c, int64_t first, int64_t count, pleat_error *error)
{
    const filter_problem *p = c->problem;
    const pleat_filter_bank *bank = c->request->bank;
    const int64_t y = first % p->p, z = first / p->p % p->o;
    const band_place at = {first / p->p / p->o, {z, z + 1}, {y, min64(y + count, p->p)}};
    for (int64_t filter = 0; filter < bank->k; filter++) {
        bank_write_filter(bank, filter, bank->factored, p->flip, c->weights);
        TRY(check_filter(c, filter, at, error));
    }
    return PLEAT_OK;
}

static pleat_status check_all(checker *c, int64_t band_rows, pleat_error *error)
{
    const filter_problem *p = c->problem;
    const int64_t planes = problem_result_planes(p), rows = planes * p->p;
    const double row_work =
        (double)(p->k * p->t) * (c->request->bank->factored
                                     ? (double)(p->r * p->image.w) + (double)(p->s * p->q)
                                     : (double)(p->r * p->s) * (double)p->q);
    const int64_t sampled = max64((int64_t)(MOST_WORK / row_work), 3);
    for (int64_t plane = 0; sampled >= rows && plane < planes; plane++)
        for (int64_t y = 0; y < p->p; y += band_rows)
            TRY(check_rows(c, plane * p->p + y, band_rows, error));
    /* In runs, since reading a lone row may mean decoding many. */
    const int64_t run = clamp64(sampled / 64, 1, band_rows), runs = sampled / run;
    for (int64_t i = 0; sampled < rows && i < runs; i++)
        TRY(check_rows(c, (int64_t)((double)(rows - run) * (double)i / (double)(runs - 1)), run,
                       error));
    return PLEAT_OK;
}

static pleat_status allocate(checker *c, int64_t band_rows, pleat_error *error)
{
    const filter_problem *p = c->problem;
    const int64_t width = p->q + p->s - 1, weights = bank_filter_weights(c->request->bank);
    const int64_t count = weights + 7 * width + 4 * band_rows * p->q;
    c->weights = memory_zeroed(count, sizeof(double));
    if (!c->weights)
        return FAIL_MEMORY(error, 8 * count, "verifying");
    c->saved = c->weights + weights;
    c->values = c->saved + width;
    c->magnitudes = c->values + width;
    c->part = (term *)(c->magnitudes + width);
    c->pixels = c->part + width;
    c->expected = c->pixels + width;
    c->scaled = c->expected + band_rows * p->q;
    c->columns = (filter_problem){p->image,
                                  1,
                                  1,
                                  p->r,
                                  1,
                                  .depth = NO_DEPTH,
                                  1,
                                  p->p,
                                  p->image.w,
                                  .top = p->top,
                                  .boundary = p->boundary};
    return band_create(&c->columns, 1, band_rows, &c->in, error);
}

pleat_status filter_verify(const filter_request *request, const filter_plan *plan,
                           pleat_filter_report *report, pleat_error *error)
{
    const sink *out = &request->out;
    checker c = {request, out->problem, report, .fd = -1};
    const int64_t band_rows = min64(plan->band_rows, max64(MOST_ROWS, request->image.good_rows));
    c.tolerance = has_fp16_spectra(&plan->method) ? FP16_TOLERANCE
                                                  : limits_of(plan->method.value_bytes).tolerance;
    if (!sink_is_gathered(out) && (c.fd = open(out->path, O_RDONLY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(error, errno, "open", out->path);
    const fenv_t before = keep_denormals();
    pleat_status status = allocate(&c, band_rows, error);
    if (status == PLEAT_OK)
        status = check_all(&c, band_rows, error);
    fesetenv(&before);
    free(c.in.values);
    free(c.weights);
    if (c.fd >= 0)
        close(c.fd);
    TRY(status);
    if (c.wrong_by > 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s differs from the plain sum by up to %.3g, where rounding explains %.3g",
                    out->path ? out->path : "the result", c.wrong_by, c.allowed);
    return PLEAT_OK;
}
