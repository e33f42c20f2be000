#include "filter/profile.h"

#include <math.h>

#include "base/memory.h"
#include "filter/accuracy.h"

static weight_facts facts_of(const double *weights, int64_t count, int value_bytes)
{
    const double least_normal = limits_of(value_bytes).least_normal;
    weight_facts facts = {0};
    double l1 = 0, squares = 0, least = INFINITY;
    unsigned signs = 0;
    for (int64_t i = 0; i < count; i++) {
        const double size = fabs(weights[i]);
        const int sign = POSITIVE + (weights[i] <= 0) + (size <= 0);
        l1 += size;
        squares += size * size;
        least = size > 0 ? lesser(size, least) : least;
        if (size < least_normal)
            facts.flushed += size;
        if (!(signs >> sign & 1)) {
            signs |= 1U << sign;
            facts.has[sign] = true;
            facts.samples[sign] = i;
        }
    }
    facts.l1 = l1;
    facts.l2 = l1 > 1e-140 && l1 < 1e140 ? sqrt(squares) : l1;
    facts.least = least;
    return facts;
}

static int64_t cell_bytes(const filter_method *m)
{
    return ceil_div(m->r, CELL) * ceil_div(m->s, CELL) * (int64_t)sizeof(double);
}

int64_t profile_bytes(const filter_method *m)
{
    return m->algorithm == FILTER_FFT ? m->t * (cell_bytes(m) + m->r * (int64_t)sizeof(stretch))
                                      : 0;
}

static void weigh_cells(const filter_method *m, const double *weights, double *cells)
{
    const int64_t s = m->s;
    memset(cells, 0, (size_t)cell_bytes(m));
    for (int64_t i = 0; i + RUN <= m->r; i += RUN) {
        for (int64_t cell = 0; cell * CELL < s; cell++) {
            const range cols = block_range(cell, CELL, s);
            double sum = 0;
            for (const double *run = weights + i * s + cols.first; run < weights + i * s + cols.end;
                 run++)
                sum += lesser(lesser(fabs(run[0]), fabs(run[s])),
                              lesser(fabs(run[2 * s]), fabs(run[3 * s])));
            cells[i / CELL * ceil_div(s, CELL) + cell] += sum;
        }
    }
}

/* Without the ends that are far lighter than the row's mean. */
static stretch heavy_part(const double *weights, int64_t s, int64_t row, double l1)
{
    double halves[2] = {s % 2 ? fabs(weights[s - 1]) : 0, 0};
    for (int64_t j = 0; j + 1 < s; j += 2) {
        halves[0] += fabs(weights[j]);
        halves[1] += fabs(weights[j + 1]);
    }
    const double sum = halves[0] + halves[1];
    const double light = sum / (double)(4 * s);
    stretch part = {(int32_t)row, 0, (int32_t)s, l1 > 0 ? (float)(sum / l1) : 0};
    while (part.first < part.end && fabs(weights[part.first]) <= light)
        part.first++;
    while (part.first < part.end && fabs(weights[part.end - 1]) <= light)
        part.end--;
    return part;
}

/* Equal rows are shuffled, so that no part of a window comes last. */
static int heavier_first(const void *left, const void *right)
{
    const stretch *a = left, *b = right;
    const uint32_t golden = 0x9e3779b9;
    if (a->share != b->share)
        return a->share > b->share ? -1 : 1;
    return a->row == b->row ? 0 : (uint32_t)a->row * golden < (uint32_t)b->row * golden ? -1 : 1;
}

filter_profile profile_of(const filter_method *m, const double *weights, void *arrays)
{
    if (m->algorithm == FILTER_SEPARABLE)
        return (filter_profile){facts_of(weights, m->r, m->value_bytes),
                                .row = facts_of(weights + m->r, m->s, m->value_bytes)};
    filter_profile profile = {.facts = facts_of(weights, method_weights(m), m->value_bytes)};
    if (m->algorithm != FILTER_FFT)
        return profile;
    profile.cell_weights = arrays;
    profile.stretches = (stretch *)((char *)arrays + m->t * cell_bytes(m));
    for (int64_t z = 0; z < m->t; z++)
        weigh_cells(m, weights + z * m->r * m->s, (double *)((char *)arrays + z * cell_bytes(m)));
    for (int64_t i = 0; i < m->t * m->r; i++)
        profile.stretches[i] = heavy_part(weights + i * m->s, m->s, i, profile.facts.l1);
    qsort(profile.stretches, (size_t)(m->t * m->r), sizeof(stretch), heavier_first);
    return profile;
}
