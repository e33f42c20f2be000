#include "ops/moves/patterns.h"

#include "graph/ends.h"

extern const op op_flatten;

number_list listed_sizes(tensor_shape shape, int64_t spatial_axes)
{
    number_list sizes = {0};
    sizes.count =
        node_sizes(&(node){.shape = shape, .spatial_axes = (int)spatial_axes}, false, sizes.at);
    return sizes;
}

static tensor_view view_of_blocks(const node *n, tensor_shape input)
{
    /* The shallow tensor's axes are c, D, bd, H, bh, W, bw. The deep one has them in this order. */
    static const int deep_axes[MODES][7] = {{0, 2, 4, 6, 1, 3, 5}, {2, 4, 6, 0, 1, 3, 5}};
    const int64_t *block = SETTINGS_OF(n, shuffle_settings)->block;
    const int *order = deep_axes[SETTINGS_OF(n, shuffle_settings)->mode];
    const bool spreads = n->op == &op_depth_to_space;
    const tensor_shape deep = spreads ? input : n->shape;
    const int64_t sizes[] = {spreads ? n->shape.c : input.c,
                             deep.d,
                             block[AXIS_D],
                             deep.h,
                             block[AXIS_H],
                             deep.w,
                             block[AXIS_W]};
    if (!spreads)
        return transposed_view(7, sizes, order);
    int64_t deep_sizes[7];
    int back[7];
    for (int i = 0; i < 7; i++) {
        deep_sizes[i] = sizes[order[i]];
        back[order[i]] = i;
    }
    return transposed_view(7, deep_sizes, back);
}

tensor_view shuffle_view(const node *n, tensor_shape input)
{
    const int64_t groups = SETTINGS_OF(n, shuffle_settings)->groups;
    return n->op == &op_shuffle
               ? transposed_view(3,
                                 (const int64_t[]){groups, input.c / groups, shape_pixels(input)},
                                 (const int[]){1, 0, 2})
               : view_of_blocks(n, input);
}

static bool does_the_same(node *n, const node *source, const tensor_view *view, tensor_shape shape)
{
    n->shape = source->shape;
    if (n->op->infer(n, &source->shape, NULL) != PLEAT_OK || !same_shape(n->shape, shape))
        return false;
    const tensor_view own = shuffle_view(n, source->shape);
    return same_view(&own, view);
}

static bool find_shuffle(const node *source, const tensor_view *view, tensor_shape shape, node *n)
{
    const tensor_shape input = source->shape;
    if (shape.c == input.c) {
        *n = node_of(&op_shuffle, source->number);
        SETTINGS_OF(n, shuffle_settings)->groups = view->loops[1].size;
        return view->count > 1 && does_the_same(n, source, view, shape);
    }
    const bool spreads = shape.c < input.c;
    *n = node_of(spreads ? &op_depth_to_space : &op_space_to_depth, source->number);
    shuffle_settings *s = SETTINGS_OF(n, shuffle_settings);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        s->block[axis] = max64(
            spreads ? shape.size[axis] / input.size[axis] : input.size[axis] / shape.size[axis], 1);
    for (s->mode = 0; s->mode < MODES; s->mode++)
        if (does_the_same(n, source, view, shape))
            return true;
    return false;
}

void view_as_transposition(const tensor_view *view, int64_t *sizes, int64_t *perm)
{
    for (int i = 0; i < view->count; i++) {
        perm[i] = 0;
        for (int j = 0; j < view->count; j++)
            perm[i] += view->loops[j].step > view->loops[i].step;
        sizes[perm[i]] = view->loops[i].size;
    }
}

node rearranging_node(const node *source, const tensor_view *view, tensor_shape shape,
                      int spatial_axes)
{
    if (view->count == 0 && shape_pixels(shape) == 1 && spatial_axes < SPATIAL_AXES &&
        (spatial_axes == 0 || shape_pixels(source->shape) > 1))
        return node_of(&op_flatten, source->number);
    node n;
    if (spatial_axes == source->spatial_axes && find_shuffle(source, view, shape, &n))
        return n;
    n = node_of(&op_rearrange, source->number);
    rearrange_settings *s = SETTINGS_OF(&n, rearrange_settings);
    s->split.count = s->order.count = view->count;
    view_as_transposition(view, s->split.at, s->order.at);
    for (int i = 0; i < view->count; i++)
        s->order.at[i]++;
    s->shape = listed_sizes(shape, spatial_axes);
    return n;
}
