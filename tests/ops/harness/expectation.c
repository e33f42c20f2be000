#include "expectation.h"

#include <stdio.h>

enum { DIRECTIONS = 3 };

static int64_t checked_outcomes;
static double nearest[2]; /* the largest share of a bound that was used, in fp32 and in bf16 */

static double random_sign(rng *r)
{
    return rng_next(r) >> 63 ? 1 : -1;
}

static double squared_distance(const double *a, const double *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

/* The relative error that one layer adds.
 *   bf16: it rounds an operand and its result, each by up to 2^-8.
 *   Winograd and FFT: the bound that their own tests hold them to.
 *   fp32: 2^-24 for each of a few operations, and a sum's roundings add up as a random walk. */
static double roundoff(const trial *t, const outcome *o)
{
    enum { OPERATIONS = 4 };
    if (o->arithmetic == VALUES_BF16)
        return 2 * 0x1p-8;
    if (o->has_transforms)
        return MAX_RELATIVE_ERROR;
    int64_t longest_sum = 1;
    for (const node *n = t->graph.nodes; n < t->graph.nodes + t->graph.count; n++)
        longest_sum = max64(longest_sum, max64(t->n * shape_pixels(n->shape),
                                               max64(n->shape.c, n->params[WEIGHT].fan_in)));
    return 0x1p-24 * (OPERATIONS + sqrt((double)longest_sum));
}

static void check_error(const expectation *e, const outcome *o, const char *what, const char *name,
                        double error, double bound)
{
    if (!(error <= bound))
        fail_msg("%s of %s: the error is %.3g, and the bound %.3g, on %s, in %s of\n%s", what, name,
                 error, bound, o->name, e->mode.name, e->trial->title);
    double *share = &nearest[o->arithmetic == VALUES_BF16];
    *share = error > 0 ? fmax(*share, error / bound) : *share;
}

/* ---- Results. Their terms show in how far they move when all weights and values are rounded. ----
 */

#define NUDGE 0x1p-24

static void nudge(fp64_tensor y, rng *r)
{
    for (int64_t i = 0; i < tensor_count(y); i++)
        y.values[i] *= 1 + NUDGE * random_sign(r);
}

typedef struct {
    const expectation *e;
    rng *r;
} disturbance;

/* Inputs are exact. */
static void nudge_layer(void *user, int place, fp64_tensor y)
{
    const disturbance *d = user;
    if (place >= first_layer(d->e->trial))
        nudge(y, d->r);
}

static void measure_results(expectation *e, rng *r)
{
    const graph *g = &e->trial->graph;
    for (int draw = 0; draw < DIRECTIONS; draw++) {
        reference_setup setup = trial_reference(e->trial, &e->mode);
        double *weights = (double *)setup.weights;
        nudge((fp64_tensor){1, vector_shape(g->arena_floats), weights}, r);
        setup.after_node = nudge_layer;
        setup.user = &(disturbance){e, r};
        reference_pass moved = reference_forward(&setup);
        nudge((fp64_tensor){1, vector_shape(g->arena_floats), moved.weights}, r);
        for (int i = 0; i < graph_output_count(g); i++) {
            const int place = graph_output_place(g, i);
            const fp64_tensor y = e->exact.results[place];
            const double squares =
                squared_distance(moved.results[place].values, y.values, tensor_count(y));
            e->output_terms[i] = hypot(e->output_terms[i], sqrt(squares / DIRECTIONS) / NUDGE);
        }
        for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
            for (int i = 0; i < n->param_count; i++) {
                const parameter *p = &n->params[i];
                double *terms = &e->parameter_terms[n->number][i];
                const double squares = squared_distance(moved.weights + p->offset,
                                                        e->exact.weights + p->offset, p->size);
                if (p->is_statistic)
                    *terms = hypot(*terms, sqrt(squares / DIRECTIONS) / NUDGE);
            }
        }
        reference_free(&moved);
        free(weights);
    }
}

static double distance(const float *actual, const double *exact, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (actual[i] - exact[i]) * (actual[i] - exact[i]);
    return sqrt(sum);
}

/* A parameter that is not a running statistic has no terms, so it must stay exactly as it was. */
static void check_results(const expectation *e, const outcome *o)
{
    const graph *g = &e->trial->graph;
    for (int i = 0; i < graph_output_count(g); i++) {
        const node *n = output_node(g, i);
        const fp64_tensor y = e->exact.results[n->number];
        check_error(e, o, "the result", n->name, distance(o->outputs[i], y.values, tensor_count(y)),
                    roundoff(e->trial, o) * e->output_terms[i]);
    }
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (int i = 0; i < n->param_count; i++) {
            const parameter *p = &n->params[i], *own = &o->held->nodes[n->number].params[i];
            check_error(e, o, "the values", parameter_name(n, i).chars,
                        distance(o->weights + own->offset,
                                 e->exact.weights + p->offset + own->first, own->size),
                        p->is_statistic ? roundoff(e->trial, o) * e->parameter_terms[n->number][i]
                                        : 0);
        }
    }
}

/* ---- Gradients, of the loss that is the sum of dy times the outputs. ---- */

/* Gives a random sign to the change in each value, so that no two paths through the graph cancel.
 */
static void scramble(void *user, int place, fp64_tensor y)
{
    const disturbance *d = user;
    const double *exact = d->e->exact.results[place].values;
    for (int64_t i = 0; i < tensor_count(y); i++)
        y.values[i] = exact[i] + random_sign(d->r) * (y.values[i] - exact[i]);
}

typedef struct {
    double sum, squares;
} loss_change;

/* For each unit of a step that a parameter takes in a direction. `scrambler` is optional. */
static loss_change change_along(const expectation *e, const parameter *p, const double *direction,
                                double step, rng *scrambler)
{
    const graph *g = &e->trial->graph;
    reference_setup setup = trial_reference(e->trial, &e->mode);
    double *weights = (double *)setup.weights;
    for (int64_t i = 0; i < p->size; i++)
        weights[p->offset + i] += step * direction[i];
    setup.after_node = scrambler ? scramble : NULL;
    setup.user = &(disturbance){e, scrambler};
    reference_pass moved = reference_forward(&setup);
    loss_change change = {0};
    for (int i = 0; i < graph_output_count(g); i++) {
        const fp64_tensor y = moved.results[graph_output_place(g, i)];
        const double *exact = e->exact.results[graph_output_place(g, i)].values;
        for (int64_t j = 0; j < tensor_count(y); j++) {
            const double term = e->trial->dy[i][j] * (y.values[j] - exact[j]) / step;
            change.sum += term;
            change.squares += term * term;
        }
    }
    reference_free(&moved);
    free(weights);
    return change;
}

/* The terms of a gradient pass forward and backward through the layers, whose errors add up as a
 * random walk. */
static double gradient_bound(const expectation *e, const outcome *o, const node *n, int index)
{
    const int layers = e->trial->graph.count - first_layer(e->trial);
    return roundoff(e->trial, o) * sqrt(2 * (double)max64(layers, 1)) *
           e->parameter_terms[n->number][index];
}

/* Along a direction of random signs, the error of the slope is about the norm of the gradient's
 * error, so one wrong element shows. */
static void check_slopes(expectation *e, const node *n, int index, rng *r)
{
    const parameter *p = &n->params[index];
    const double step = 0x1p-26 * (1 + fabsf(e->trial->plan.input_mean));
    double *direction = memory_zeroed(p->size, sizeof(double)), errors = 0, terms = 0;
    for (int draw = 0; draw < DIRECTIONS; draw++) {
        double slope = 0;
        for (int64_t i = 0; i < p->size; i++) {
            direction[i] = random_sign(r);
            slope += direction[i] * e->plain.gradients[p->offset + i];
        }
        const double exact = (change_along(e, p, direction, step, NULL).sum +
                              change_along(e, p, direction, -step, NULL).sum) /
                             2;
        errors += (slope - exact) * (slope - exact);
        terms += change_along(e, p, direction, step, r).squares;
    }
    e->parameter_terms[n->number][index] = sqrt(terms / DIRECTIONS);
    check_error(e, &e->plain, "slopes", parameter_name(n, index).chars, sqrt(errors / DIRECTIONS),
                gradient_bound(e, &e->plain, n, index));
    free(direction);
}

static bool has_gradient(const expectation *e, const node *n, int index)
{
    return e->mode.training && !e->mode.frozen[n->number] && !n->params[index].is_statistic;
}

expectation expect(const trial *t, const trial_mode *mode)
{
    const reference_setup setup = trial_reference(t, mode);
    const run_setup plainest = {plain_context(),
                                host_device((cpu_team){test_kernels_at(0), 1, .workers = 1}),
                                LAYOUT_NHWC, .memory = GUARDED_BUFFERS};
    expectation e = {t, *mode, reference_forward(&setup), .plain = run_trial(t, mode, &plainest)};
    free((double *)setup.weights);
    rng r = {7};
    measure_results(&e, &r);
    /* A wrong output says more than the wrong gradients that follow from it. */
    check_results(&e, &e.plain);
    for (const node *n = t->graph.nodes; n < t->graph.nodes + t->graph.count; n++)
        for (int i = 0; i < n->param_count; i++)
            if (has_gradient(&e, n, i))
                check_slopes(&e, n, i, &r);
    return e;
}

void expectation_free(expectation *e)
{
    reference_free(&e->exact);
    outcome_free(&e->plain);
}

static void check_gradient(const expectation *e, const outcome *o, const node *n, int index)
{
    const parameter *own = &o->held->nodes[n->number].params[index];
    const float *actual = o->gradients + own->offset,
                *plain = e->plain.gradients + n->params[index].offset + own->first;
    double squares = 0;
    for (int64_t i = 0; i < own->size; i++)
        squares += pow((double)actual[i] - plain[i], 2);
    if (o->arithmetic == VALUES_BF16 && e->trial->plan.has_inner_kinks && isfinite(squares))
        return;
    check_error(e, o, "the gradient", parameter_name(n, index).chars, sqrt(squares),
                hypot(gradient_bound(e, o, n, index), gradient_bound(e, &e->plain, n, index)));
}

/* It stays as it started: NaN in a run on one device, and 0 in an engine. */
static void check_no_gradient(const expectation *e, const outcome *o, const node *n, int index)
{
    const parameter *own = &o->held->nodes[n->number].params[index];
    for (const float *g = o->gradients + own->offset; g < o->gradients + own->offset + own->size;
         g++)
        if (!isnan(*g) && *g != 0)
            fail_msg("%s does not learn, but gets a gradient on %s, in %s of\n%s",
                     parameter_name(n, index).chars, o->name, e->mode.name, e->trial->title);
}

void check_outcome(const expectation *e, const outcome *o)
{
    const graph *g = &e->trial->graph;
    check_results(e, o);
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        for (int i = 0; i < n->param_count; i++)
            (has_gradient(e, n, i) ? check_gradient : check_no_gradient)(e, o, n, i);
    checked_outcomes++;
}

void print_margins(void)
{
    printf("%d runs used at most %.2f of their bounds in fp32, and %.2f in bf16\n",
           (int)checked_outcomes, nearest[0], nearest[1]);
}
