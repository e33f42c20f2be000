#include "task/class_scores.h"

#include <math.h>

#include "base/memory.h"

static int by_value(const void *left, const void *right)
{
    const float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* How many of the sorted values, of which there are some, are under `limit`. */
static int64_t count_under(const float *sorted, int64_t count, float limit)
{
    int64_t first = 0;
    for (; count > 1; count -= count / 2)
        first += sorted[first + count / 2] < limit ? count / 2 : 0;
    return first + (sorted[first] < limit);
}

/* The share of the pairs in which one of `many` is above one of `few`, where a tie counts a half.
 * Only the few are sorted, so many classes cost little more than one. */
static double share_above(float *few, int64_t few_count, const float *many, int64_t many_count)
{
    qsort(few, (size_t)few_count, sizeof *few, by_value);
    int64_t halves = 0;
    for (int64_t i = 0; i < many_count; i++) {
        const int64_t under = count_under(few, few_count, many[i]);
        const bool ties = under < few_count && few[under] == many[i];
        halves +=
            under + (ties ? count_under(few, few_count, nextafterf(many[i], INFINITY)) : under);
    }
    return (double)halves / (2 * (double)few_count * (double)many_count);
}

/* `room` has a float for each sample. */
static double area_under_curve(const pleat_evaluation *r, standings s, int64_t k, float *room)
{
    const int64_t own = r->class_scores[k].samples, others = r->samples - own;
    if (!s.values || own == 0 || others == 0)
        return NAN;
    int64_t next[] = {own, 0};
    for (int64_t i = 0; i < r->samples; i++) {
        const bool has = r->labels ? r->labels[i] == k : r->truths[i * r->classes + k] != 0;
        room[next[has]++] = s.values[i * s.pitch + k];
    }
    return own <= others ? 1 - share_above(room, own, room + own, others)
                         : share_above(room + own, others, room, own);
}

typedef struct {
    double sum, count;
} mean;

static double add_to(mean *m, double value)
{
    if (!isnan(value))
        *m = (mean){m->sum + value, m->count + 1};
    return value;
}

static double mean_of(mean m)
{
    return m.count > 0 ? m.sum / m.count : NAN;
}

static double share_of(const pleat_class_score *c, int64_t part, int64_t whole)
{
    return c->samples + c->predicted == 0 ? NAN : (double)part / fmax((double)whole, 1);
}

pleat_status finish_class_scores(pleat_evaluation *r, standings of_samples, pleat_error *error)
{
    float *room = floats_alloc(r->samples);
    if (!room)
        return FAIL_MEMORY(error, float_bytes(r->samples), "the scores");
    mean precision = {0}, recall = {0}, f1 = {0}, auc = {0}, balanced = {0};
    for (int64_t k = 0; k < r->classes; k++) {
        pleat_class_score *c = &r->class_scores[k];
        c->precision = add_to(&precision, share_of(c, c->right, c->predicted));
        c->recall = add_to(&recall, share_of(c, c->right, c->samples));
        c->f1 = add_to(&f1, share_of(c, 2 * c->right, c->samples + c->predicted));
        c->auc = add_to(&auc, area_under_curve(r, of_samples, k, room));
        add_to(&balanced, r->labels && c->samples > 0 ? c->recall : NAN);
    }
    free(room);
    r->precision = mean_of(precision);
    r->recall = mean_of(recall);
    r->f1 = mean_of(f1);
    r->auc = mean_of(auc);
    r->balanced_accuracy = mean_of(balanced);
    return PLEAT_OK;
}
