/* Checking a result, as it was saved, against the definition: plain loops in fp64 on one thread. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/memory.h"
#include "filter/band.h"
#include "filter/run.h"

/* Multiply-adds that take some seconds. A larger job is checked on evenly spread rows. */
#define MOST_WORK 4e9

typedef struct {
    const filter_request *request;
    const filter_problem *problem;
    pleat_filter_report *report;
    int fd;
    band in;
    double *expected; /* a row, followed by room for the saved one */
    double largest_pixel;
} checker;

static void sum_row(const checker *c, int64_t filter, int64_t y)
{
    const filter_problem *p = c->problem;
    const double *const weights = c->request->bank->weights + filter * p->r * p->s;
    const int64_t first = (y - p->top - c->in.rows.first) * c->in.row_stride;
    memset(c->expected, 0, (size_t)p->q * sizeof(double));
    for (int64_t tap = 0; tap < p->r * p->s; tap++) {
        const double weight = weights[p->flip ? p->r * p->s - 1 - tap : tap];
        const int64_t at = first + tap / p->s * c->in.row_stride + tap % p->s;
        for (int64_t x = 0; x < p->q; x++)
            c->expected[x] += weight * real_at(c->in.values, p->image.value_bytes, at + x);
    }
}

static pleat_status check_row(checker *c, int64_t filter, int64_t plane, int64_t y,
                              pleat_error *error)
{
    const sink *out = &c->request->out;
    const int64_t q = c->problem->q, offset = sink_offset(out, filter, plane, y);
    const int size = c->problem->image.value_bytes;
    void *const saved = sink_is_gathered(out) ? (void *)(out->values + offset) : c->expected + q;
    if (!sink_is_gathered(out))
        TRY(read_at(c->fd, out->path, offset, saved, q * size, error));
    sum_row(c, filter, y);
    pleat_filter_report *report = c->report;
    for (int64_t x = 0; x < q; x++) {
        const double expected = c->expected[x], actual = real_at(saved, size, x);
        const bool finite = isfinite(size == 8 ? expected : (float)expected);
        const double difference = finite != (isfinite(actual) != 0) ? INFINITY
                                  : finite                          ? fabs(actual - expected)
                                                                    : 0;
        if (difference > report->largest_difference)
            report->largest_difference = difference;
        if (finite && fabs(expected) > report->largest_value)
            report->largest_value = fabs(expected);
    }
    report->values_checked += q;
    return PLEAT_OK;
}

static pleat_status check_rows(checker *c, int64_t plane, range rows, pleat_error *error)
{
    const filter_problem *p = c->problem;
    TRY(band_fill(&c->in, &c->request->image, plane, rows, 1, error));
    for (int64_t y = 0; y < range_size(c->in.rows); y++) {
        for (int64_t x = 0; x < p->q + p->s - 1; x++) {
            const double pixel =
                fabs(real_at(c->in.values, p->image.value_bytes, y * c->in.row_stride + x));
            c->largest_pixel =
                pixel > c->largest_pixel && isfinite(pixel) ? pixel : c->largest_pixel;
        }
    }
    for (int64_t y = rows.first; y < rows.end; y++)
        for (int64_t filter = 0; filter < p->k; filter++)
            TRY(check_row(c, filter, plane, y, error));
    return PLEAT_OK;
}

static pleat_status check_all(checker *c, int64_t band_rows, pleat_error *error)
{
    const filter_problem *p = c->problem;
    const int64_t planes = raster_planes(&p->image), rows = planes * p->p;
    const double row_work = (double)(p->k * p->q) * (double)(p->r * p->s);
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

/* Rounding grows with the terms of a sum, which may be far larger than the sum. */
static double tolerance(const checker *c, const filter_method *m)
{
    const pleat_filter_bank *bank = c->request->bank;
    const int64_t taps = bank->r * bank->s;
    double gain = 0;
    for (int64_t f = 0; f < bank->k; f++) {
        double sum = 0;
        for (int64_t i = 0; i < taps; i++)
            sum += fabs(bank->weights[f * taps + i]);
        gain = fmax(gain, sum);
    }
    return (m->narrow ? 2e-3 : m->value_bytes == 8 ? 1e-12 : 1e-5) * gain * c->largest_pixel;
}

pleat_status filter_verify(const filter_request *request, const filter_plan *plan,
                           pleat_filter_report *report, pleat_error *error)
{
    const sink *out = &request->out;
    checker c = {request, &plan->problem, report, .fd = -1};
    if (!sink_is_gathered(out) && (c.fd = open(out->path, O_RDONLY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(error, errno, "open", out->path);
    c.expected = memory_zeroed(2 * c.problem->q, sizeof(double));
    pleat_status status = c.expected ? band_create(c.problem, plan->band_rows, &c.in, error)
                                     : FAIL_MEMORY(error, 16 * c.problem->q, "verifying");
    if (status == PLEAT_OK)
        status = check_all(&c, plan->band_rows, error);
    free(c.in.values);
    free(c.expected);
    if (c.fd >= 0)
        close(c.fd);
    TRY(status);
    if (report->largest_difference > tolerance(&c, &plan->method))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s differs from the plain sum by up to %.3g, where rounding explains %.3g",
                    out->path ? out->path : "the result", report->largest_difference,
                    tolerance(&c, &plan->method));
    return PLEAT_OK;
}
