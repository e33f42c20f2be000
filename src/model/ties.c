#include "model/ties.h"

#include <math.h>

#include "base/memory.h"
#include "compile/stage.h"

/* The copy, rows x columns, is the transpose of the original. With one row it is the same. */
typedef struct {
    int64_t original, copy; /* offsets in an arena */
    int64_t rows, columns;
} tie;

static tie tie_of(const graph *g, const node *n, int role)
{
    const parameter *p = &n->params[role];
    const int64_t rows = role == WEIGHT && n->use.transposed ? p->shape[0] : 1;
    return (tie){g->nodes[n->use.tied_to[role]].params[role].offset, p->offset, rows,
                 p->size / rows};
}

static int64_t original_of(const tie *t, int64_t row, int64_t column)
{
    return t->original + column * t->rows + row;
}

static void for_each_tie(const graph *g, const compute_device *device, float *arena,
                         void (*action)(const tie *t, const compute_device *device, float *arena))
{
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (int role = 0; role < LEARNT_ROLES; role++) {
            if (!is_tied(n, role) || n->params[role].size == 0)
                continue;
            const tie t = tie_of(g, n, role);
            action(&t, device, arena);
        }
    }
}

const node *first_tied_node(const graph *g)
{
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        if (is_tied(n, WEIGHT) || is_tied(n, BIAS))
            return n;
    return NULL;
}

static void sum_gradient(const tie *t, const compute_device *device, float *gradient)
{
    float *copy = gradient + t->copy, *original = gradient + t->original;
    const int64_t size = t->rows * t->columns;
    if (device && t->rows == 1) {
        device_add(device, VALUES_FP32, original, copy, original, size, ACTIVATION_NONE);
        device_fill(device, copy, 0, size);
        return;
    }
    for (int64_t row = 0; row < t->rows; row++)
        for (int64_t column = 0; column < t->columns; column++)
            gradient[original_of(t, row, column)] += copy[row * t->columns + column];
    floats_zero(copy, size);
}

void ties_sum_gradients(const graph *g, const compute_device *device, const comm *stages,
                        float *gradient)
{
    if (stages->size == 1) {
        for_each_tie(g, device, gradient, sum_gradient);
        return;
    }
    const ties_across_stages shared = find_ties_across_stages(g);
    /* Backward writes only the gradients of the stage's own layers. */
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        for (int role = 0; role < LEARNT_ROLES && n->stage != stages->rank; role++)
            if (shared.of[n->number][role])
                floats_zero(gradient + n->params[role].offset, n->params[role].size);
    for_each_tie(g, device, gradient, sum_gradient);
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        for (int role = 0; role < LEARNT_ROLES; role++)
            if (shared.of[n->number][role])
                comm_all_reduce(stages, gradient + n->params[role].offset, n->params[role].size,
                                SUM_FLOATS);
}

static void copy_weights(const tie *t, const compute_device *device, float *weights)
{
    float *copy = weights + t->copy;
    if (device && t->rows == 1) {
        device_copy(device, VALUES_FP32, weights + t->original, copy, t->rows * t->columns);
        return;
    }
    for (int64_t row = 0; row < t->rows; row++)
        for (int64_t column = 0; column < t->columns; column++)
            *copy++ = weights[original_of(t, row, column)];
}

void ties_copy_weights(const graph *g, const compute_device *device, float *weights)
{
    for_each_tie(g, device, weights, copy_weights);
}

bool tie_holds(const graph *g, const node *n, int role, const float *weights)
{
    const tie t = tie_of(g, n, role);
    const float *copy = weights + t.copy;
    for (int64_t row = 0; row < t.rows; row++)
        for (int64_t column = 0; column < t.columns; column++, copy++)
            if (!isnan(*copy) && *copy != weights[original_of(&t, row, column)])
                return false;
    return true;
}
