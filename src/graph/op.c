#include "graph/op.h"

#include <math.h>

node node_of(const op *kind, int input)
{
    node n = {.op = kind, .input_count = 1, .inputs = {input}};
    for (int axis = 0; axis < SPATIAL_AXES && kind->split.has_window; axis++)
        node_windows(&n)[axis] = UNIT_WINDOW;
    settings_reset(kind->settings, &n);
    return n;
}

conv_axis node_window_axis(const node *n, tensor_shape input, int axis)
{
    const axis_window *w = &node_windows(n)[axis];
    return (conv_axis){input.size[axis], n->shape.size[axis], w->taps,
                       w->stride,        w->dilation,         w->pad_before};
}

tensor_region node_input_region(const node *n, const tensor_shape *inputs, int index,
                                tensor_region result)
{
    if (n->op->split.input_region)
        return n->op->split.input_region(n, inputs, index, result);
    const tensor_shape input = inputs[index];
    if (input.c != n->shape.c)
        result.channels = (range){0, input.c};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (input.size[axis] != n->shape.size[axis])
            result.axes[axis] = (range){0, input.size[axis]};
    return result;
}

void node_restrict(node *n, tensor_shape input, tensor_region read, tensor_region result)
{
    for (int axis = 0; axis < SPATIAL_AXES && n->op->split.has_window; axis++) {
        const conv_axis a = node_window_axis(n, input, axis);
        const range results = result.axes[axis];
        if (range_size(results) == a.out)
            continue;
        axis_window *window = &node_windows(n)[axis];
        const int64_t end = axis_input(&a, results.end - 1, 0) + axis_reach(&a);
        window->pad_before = read.axes[axis].first - axis_input(&a, results.first, 0);
        window->pad_after = max64(min64(end, a.in + window->pad_after) - read.axes[axis].end, 0);
    }
    if (n->op->split.restrict_to)
        n->op->split.restrict_to(n, result);
    n->shape = region_shape(result);
    n->share.held = result;
}

tensor_region region_under_windows(const node *n, const tensor_shape *inputs, int index,
                                   tensor_region result)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const conv_axis window = node_window_axis(n, inputs[index], axis);
        result.axes[axis] = range_size(result.axes[axis]) == window.out
                                ? (range){0, window.in}
                                : axis_inputs(&window, result.axes[axis]);
    }
    return result;
}

tensor_region region_of_whole_input(const node *n, const tensor_shape *inputs, int index,
                                    tensor_region result)
{
    return whole_region(inputs[index]);
}

op_cost node_cost(const node *n, const tensor_shape *inputs)
{
    return n->op->cost ? n->op->cost(n, inputs) : cost_of_sweeps(n, inputs, 1);
}

static double tensor_values(const node *n, const tensor_shape *inputs)
{
    double values = (double)shape_values(n->shape);
    for (int i = 0; i < n->input_count; i++)
        values += (double)shape_values(inputs[i]);
    return values;
}

/* Backward moves the gradients, and about half as much again of what forward left. */
op_cost cost_of_sweeps(const node *n, const tensor_shape *inputs, double sweeps)
{
    const double values = sweeps * tensor_values(n, inputs);
    return (op_cost){.passes = {[PLEAT_FORWARD] = {.tensor_values = values},
                                [PLEAT_GRAD_INPUT] = {.tensor_values = 1.5 * values}}};
}

op_cost cost_of_product(const node *n, const tensor_shape *inputs)
{
    const parameter *w = &n->params[WEIGHT];
    const double weights = (double)w->fan_in * (double)n->shape.c;
    const pass_cost each = {2 * weights * (double)shape_pixels(n->shape), tensor_values(n, inputs),
                            weights};
    return (op_cost){.passes = {each, each, each}};
}

bool keeps_its_shape(const node *n, const tensor_shape *inputs, bool training)
{
    return same_shape(n->shape, inputs[0]);
}

value_range range_of_inputs(const node *n, const float *weights, const value_range *inputs)
{
    value_range all = {0};
    for (int i = 0; i < n->input_count; i++)
        all = (value_range){fmin(all.low, inputs[i].low), fmax(all.high, inputs[i].high)};
    return all;
}
