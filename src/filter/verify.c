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

typedef struct {
    const filter_request *request;
    const filter_problem *problem;
    pleat_filter_report *report;
    int fd;
    band in;
    double tolerance;
    double *weights; /* of the filter at hand, as the bank has them, flipped if they are to be */
    /* Rows, as wide as the band's: */
    double *saved;
    term *expected, *scaled, *part, *middle, *pixels;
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

static void sum_row(const checker *c, int64_t y, double unit, term *sums)
{
    const filter_problem *p = c->problem;
    const bool factored = c->request->bank->factored;
    const int64_t width = p->q + p->s - 1;
    memset(sums, 0, (size_t)p->q * sizeof *sums);
    memset(c->middle, 0, (size_t)width * sizeof *c->middle);
    for (int64_t i = 0; i < p->r; i++) {
        const int64_t first = (y - p->top - c->in.rows.first + i) * c->in.row_stride;
        for (int64_t x = 0; x < width; x++) {
            const double pixel = real_at(c->in.values, p->image.value_bytes, first + x);
            c->pixels[x] = (term){pixel, fabs(pixel)};
        }
        if (factored)
            add_products(c->weights + i, 1, unit, c->pixels, width, c->part, c->middle);
        else
            add_products(c->weights + i * p->s, p->s, unit, c->pixels, p->q, c->part, sums);
    }
    if (factored)
        add_products(c->weights + p->r, p->s, 1, c->middle, p->q, c->part, sums);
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
    const double grain = limits.least * (p->image.value_bytes == 8 ? (double)(p->r * p->s) : 2);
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

static pleat_status check_row(checker *c, int64_t filter, int64_t plane, int64_t y,
                              pleat_error *error)
{
    const sink *out = &c->request->out;
    const int64_t q = c->problem->q, offset = sink_offset(out, filter, plane, y);
    const int size = c->problem->image.value_bytes;
    void *const saved = sink_is_gathered(out) ? (void *)(out->values + offset) : c->saved;
    if (!sink_is_gathered(out))
        TRY(read_at(c->fd, out->path, offset, saved, q * size, error));
    sum_row(c, y, 1, c->expected);
    double unit = 1;
    for (int64_t x = 0; x < q; x++) {
        const bool overflowed = size == 8 && !isfinite(c->expected[x].magnitude);
        if (overflowed && unit == 1)
            sum_row(c, y, unit = unit_against_overflow(c), c->scaled);
        compare(c, real_at(saved, size, x), (overflowed ? c->scaled : c->expected)[x],
                overflowed ? unit : 1);
    }
    c->report->values_checked += q;
    return PLEAT_OK;
}

static pleat_status check_rows(checker *c, int64_t plane, range rows, pleat_error *error)
{
    const pleat_filter_bank *bank = c->request->bank;
    TRY(band_fill(&c->in, &c->request->image, plane, rows, 1, error));
    for (int64_t filter = 0; filter < bank->k; filter++) {
        bank_write_filter(bank, filter, bank->factored, c->problem->flip, c->weights);
        for (int64_t y = rows.first; y < rows.end; y++)
            TRY(check_row(c, filter, plane, y, error));
    }
    return PLEAT_OK;
}

static pleat_status check_all(checker *c, int64_t band_rows, pleat_error *error)
{
    const filter_problem *p = c->problem;
    const int64_t planes = raster_planes(&p->image), rows = planes * p->p;
    const double row_work = (double)(p->k * p->q) * (double)bank_filter_weights(c->request->bank);
    const int64_t sampled = max64((int64_t)(MOST_WORK / row_work), 3);
    for (int64_t plane = 0; sampled >= rows && plane < planes; plane++)
        for (int64_t i = 0; i * band_rows < p->p; i++)
            TRY(check_rows(c, plane, block_range(i, band_rows, p->p), error));
    /* In runs, since reading a lone row may mean decoding many. */
    const int64_t run = clamp64(sampled / 64, 1, band_rows), runs = sampled / run;
    for (int64_t i = 0; sampled < rows && i < runs; i++) {
        const int64_t at = (int64_t)((double)(rows - run) * (double)i / (double)(runs - 1));
        const int64_t y = at % p->p;
        TRY(check_rows(c, at / p->p, (range){y, min64(y + run, p->p)}, error));
    }
    return PLEAT_OK;
}

static pleat_status allocate(checker *c, int64_t band_rows, pleat_error *error)
{
    term **const rows[] = {&c->expected, &c->scaled, &c->part, &c->middle, &c->pixels};
    const int64_t width = c->problem->q + c->problem->s - 1;
    const int64_t weights = bank_filter_weights(c->request->bank);
    const int64_t count = weights + (1 + 2 * COUNT_OF(rows)) * width;
    c->weights = memory_zeroed(count, sizeof(double));
    if (!c->weights)
        return FAIL_MEMORY(error, 8 * count, "verifying");
    c->saved = c->weights + weights;
    for (int64_t i = 0; i < COUNT_OF(rows); i++)
        *rows[i] = (term *)(c->saved + width) + i * width;
    return band_create(c->problem, band_rows, &c->in, error);
}

pleat_status filter_verify(const filter_request *request, const filter_plan *plan,
                           pleat_filter_report *report, pleat_error *error)
{
    const sink *out = &request->out;
    checker c = {request, &plan->problem, report, .fd = -1};
    c.tolerance = has_fp16_spectra(&plan->method) ? FP16_TOLERANCE
                                                  : limits_of(plan->method.value_bytes).tolerance;
    if (!sink_is_gathered(out) && (c.fd = open(out->path, O_RDONLY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(error, errno, "open", out->path);
    const fenv_t before = keep_denormals();
    pleat_status status = allocate(&c, plan->band_rows, error);
    if (status == PLEAT_OK)
        status = check_all(&c, plan->band_rows, error);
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
