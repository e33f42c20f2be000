#include "ops/onnx/order.h"

#include <string.h>

#include "ops/moves/patterns.h"

onnx_shape sample_shape(const importer *im, const value *v)
{
    onnx_shape s = v->shape;
    if (s.rank > 0)
        s.dims[0] = is_symbolic(s.dims[0]) ? batches_in(s.dims[0]) : s.dims[0] / im->batch;
    return s;
}

pleat_status spare_the_batch(importer *im, unsigned axes, pleat_error *error)
{
    if (!(axes & 1) || im->is_one_sample)
        return PLEAT_OK;
    im->mixes_samples = true;
    return UNSUPPORTED(error, "only operators that keep the batch as their first axis are "
                              "supported; export the model with a fixed batch");
}

/* ---- Orders ---- */

unsigned layer_axes_of(const axis_order *order, unsigned axes)
{
    unsigned own = 0;
    for (int i = 0; i < order->rank; i++)
        if (axes >> i & 1 && order->of[i] != NO_AXIS)
            own |= 1U << order->of[i];
    return own;
}

/* Of the set `placed`, all but `channels`, which may be NO_AXIS, are the last spatial axes. */
static axis_order order_with_channels(int rank, unsigned placed, int channels)
{
    axis_order order = {.rank = rank};
    for (int i = (int)clamp64(rank, 0, MAX_AXES) - 1, next = LAYER_AXES - 1; i >= 0; i--)
        order.of[i] = !(placed >> i & 1) ? NO_AXIS : i == channels ? LAYER_CHANNELS : next--;
    return order;
}

axis_order usual_order(int rank)
{
    return order_with_channels(rank, ~1U, 1);
}

int spatial_axes_of(const axis_order *order)
{
    const unsigned spatial = layer_axes_of(order, ~0U) >> LAYER_PIXELS;
    return spatial ? SPATIAL_AXES - __builtin_ctz(spatial) : 0;
}

static unsigned long_axes(const onnx_shape *s)
{
    unsigned axes = 0;
    for (int i = 0; i < s->rank; i++)
        axes |= (unsigned)(s->dims[i] != 1) << i;
    return axes;
}

/* The layer that holds an array in an order, and the view of the array that gives that layer. */
static tensor_shape shape_in_order(const onnx_shape *s, const axis_order *order, tensor_view *view)
{
    tensor_shape shape = vector_shape(1);
    int perm[MAX_AXES] = {0}, count = 0;
    for (int axis = NO_AXIS; axis < LAYER_AXES; axis++) {
        for (int i = 0; i < s->rank; i++) {
            if (order->of[i] != axis)
                continue;
            perm[count++] = i;
            if (axis != NO_AXIS)
                *shape_axis(&shape, axis) = s->dims[i];
        }
    }
    *view = transposed_view(s->rank, s->dims, perm);
    return shape;
}

/* The opposite view: of a layer, whose other axes have a size of 1. */
static tensor_view view_in_order(tensor_shape shape, const axis_order *order)
{
    const int64_t sizes[] = {shape.c, shape.d, shape.h, shape.w};
    const unsigned used = layer_axes_of(order, ~0U);
    int perm[LAYER_AXES] = {0}, count = 0;
    for (int i = 0; i < order->rank; i++)
        if (order->of[i] != NO_AXIS)
            perm[count++] = order->of[i];
    for (int axis = 0; axis < LAYER_AXES; axis++)
        if (!(used >> axis & 1))
            perm[count++] = axis;
    return transposed_view(LAYER_AXES, sizes, perm);
}

/* Whether descriptions have words for so many axes of the layer. They spell a vector as an image.
 */
static bool has_axes(const node *n, int axes)
{
    return axes <= (n->spatial_axes ? n->spatial_axes : 2);
}

bool lies_in_order(const importer *im, const value *v, const axis_order *order)
{
    const node *held = &im->draft.nodes[v->layer];
    const onnx_shape s = sample_shape(im, v);
    tensor_view view;
    if (!same_shape(shape_in_order(&s, order, &view), held->shape) ||
        shape_count(&s) != shape_values(held->shape))
        return false;
    view = view_in_order(held->shape, order);
    return same_view(&view, &v->view) && has_axes(held, spatial_axes_of(order));
}

/* ---- Rearranging ---- */

/* Makes the value's layer `n`, or an earlier one that does the same. */
static pleat_status move_to_layer(importer *im, value *v, const node *n, pleat_error *error)
{
    v->exclusive = false;
    v->view = (tensor_view){0};
    for (v->layer = n->inputs[0] + 1; v->layer < im->draft.count; v->layer++) {
        const node *earlier = &im->draft.nodes[v->layer];
        if (earlier->op == n->op && earlier->inputs[0] == n->inputs[0] &&
            memcmp(earlier->settings, n->settings, sizeof n->settings) == 0)
            return PLEAT_OK;
    }
    return from_graph(graph_add(&im->draft, n, error), error);
}

pleat_status rearrange_into(importer *im, value *v, tensor_shape shape, int spatial_axes,
                            pleat_error *error)
{
    const node n = rearranging_node(&im->draft.nodes[v->layer], &v->view, shape, spatial_axes);
    return move_to_layer(im, v, &n, error);
}

pleat_status require_shape(importer *im, value *v, tensor_shape shape, int spatial_axes,
                           pleat_error *error)
{
    TRY(require_image(v, error));
    const node *held = &im->draft.nodes[v->layer];
    return is_plain_view(v) && same_shape(held->shape, shape) && has_axes(held, spatial_axes)
               ? PLEAT_OK
               : rearrange_into(im, v, shape, spatial_axes, error);
}

/* Looks through one more view, which takes a layer if the two do not make one. */
static pleat_status extend_view(importer *im, value *v, const tensor_view *more, pleat_error *error)
{
    tensor_view both;
    if (more->count > MAX_LIST_NUMBERS)
        return UNSUPPORTED(error, "at most %d axes can change places", MAX_LIST_NUMBERS);
    if (!compose_views(&v->view, more, &both) || both.count > MAX_LIST_NUMBERS) {
        const int64_t values = shape_values(im->draft.nodes[v->layer].shape);
        TRY(rearrange_into(im, v, vector_shape(values), 0, error));
        both = *more;
    }
    v->view = both;
    return PLEAT_OK;
}

pleat_status transpose_image(importer *im, value *v, const int *perm, pleat_error *error)
{
    TRY(require_image(v, error));
    TRY(spare_the_batch(im, perm[0] != 0, error));
    const onnx_shape old = v->shape, sample = sample_shape(im, v);
    const tensor_view view = transposed_view(sample.rank, sample.dims, perm);
    TRY(extend_view(im, v, &view, error));
    for (int i = 0; i < old.rank; i++)
        v->shape.dims[i] = old.dims[perm[i]];
    return PLEAT_OK;
}

static pleat_status copy_into_order(importer *im, value *v, const axis_order *order,
                                    pleat_error *error)
{
    const onnx_shape s = sample_shape(im, v);
    tensor_view view;
    const tensor_shape shape = shape_in_order(&s, order, &view);
    TRY(extend_view(im, v, &view, error));
    TRY(rearrange_into(im, v, shape, spatial_axes_of(order), error));
    v->view = view_in_order(shape, order);
    return PLEAT_OK;
}

static pleat_status require_order(importer *im, value *v, const axis_order *order,
                                  pleat_error *error)
{
    return lies_in_order(im, v, order) ? PLEAT_OK : copy_into_order(im, v, order, error);
}

pleat_status require_layer(importer *im, value *v, pleat_error *error)
{
    TRY(require_image(v, error));
    const onnx_shape s = sample_shape(im, v);
    const unsigned folds_batch = long_axes(&s) & 1;
    TRY(spare_the_batch(im, folds_batch, error));
    if (folds_batch)
        return UNSUPPORTED(error,
                           "'%s' is %s, but the graph mixes or moves its first axis, so that must "
                           "have a size of 1 here; try exporting it with a batch of 1",
                           v->name, format_value(v).chars);
    if (s.rank > 1 + LAYER_AXES)
        return UNSUPPORTED(error,
                           "'%s' is %s, where a batch of signals, images or volumes is needed",
                           v->name, format_value(v).chars);
    const axis_order order = usual_order(s.rank);
    return s.rank > 2 && im->draft.nodes[v->layer].spatial_axes > s.rank - 2
               ? copy_into_order(im, v, &order, error)
               : require_order(im, v, &order, error);
}

pleat_status require_flat(importer *im, value *v, pleat_error *error)
{
    const node *held = &im->draft.nodes[v->layer];
    return held->spatial_axes == 0 && is_plain_view(v)
               ? PLEAT_OK
               : rearrange_into(im, v, vector_shape(shape_values(held->shape)), 0, error);
}

/* ---- Choosing an order ---- */

/* Adds the value's long axes to `placed`, and then as many others as a layer has room for. */
static pleat_status choose_placed(const importer *im, const value *v, unsigned *placed,
                                  pleat_error *error)
{
    const onnx_shape s = sample_shape(im, v);
    *placed = (*placed | long_axes(&s)) & ((1U << s.rank) - 1);
    if (__builtin_popcount(*placed) > LAYER_AXES)
        return UNSUPPORTED(error, "'%s' is %s, and a layer has only %d axes besides the batch",
                           v->name, format_value(v).chars, LAYER_AXES);
    for (int i = 1; i < s.rank && __builtin_popcount(*placed) < LAYER_AXES; i++)
        *placed |= 1U << i;
    return PLEAT_OK;
}

/* Order number `index` of 4^axes; false if it uses one of the layer's twice. */
static bool numbered_order(int rank, unsigned placed, int index, axis_order *order)
{
    *order = (axis_order){.rank = rank};
    for (int i = rank - 1; i >= 0; i--) {
        order->of[i] = placed >> i & 1 ? LAYER_AXES - 1 - index % LAYER_AXES : NO_AXIS;
        index /= placed >> i & 1 ? LAYER_AXES : 1;
    }
    return __builtin_popcount(layer_axes_of(order, placed)) == __builtin_popcount(placed);
}

/* Axes of size 1 leave a choice, in which channels first and last go before other orders.
 * `channels` is NO_AXIS for any. */
static bool find_order(const importer *im, const value *v, unsigned placed, int channels,
                       axis_order *order)
{
    const int rank = v->shape.rank;
    const int likely[] = {channels, placed ? __builtin_ctz(placed) : NO_AXIS, rank - 1};
    for (int i = 0; i < (channels == NO_AXIS ? COUNT_OF(likely) : 1); i++) {
        *order = order_with_channels(rank, placed, likely[i]);
        if (likely[i] != NO_AXIS && placed >> likely[i] & 1 && lies_in_order(im, v, order))
            return true;
    }
    for (int index = 0; index < 1 << 2 * __builtin_popcount(placed); index++)
        if (numbered_order(rank, placed, index, order) &&
            (channels == NO_AXIS || order->of[channels] == LAYER_CHANNELS) &&
            lies_in_order(im, v, order))
            return true;
    return false;
}

/* The axis along which values are stored side by side. A copy is fastest if that stays so. */
static int stored_axis(const importer *im, const value *v, unsigned placed)
{
    const tensor_shape held = im->draft.nodes[v->layer].shape;
    const onnx_shape s = sample_shape(im, v);
    const int64_t pixels = shape_pixels(held);
    int64_t apart = pixels, unit = shape_values(held); /* two channels, in the view's sequence */
    for (const view_loop *loop = v->view.loops; loop < v->view.loops + v->view.count; loop++) {
        unit /= loop->size;
        if (loop->step <= pixels && pixels < loop->step * loop->size)
            apart = unit * (pixels / loop->step);
    }
    for (int i = s.rank - 1; i >= 0; i--)
        if (shape_span(&s, i, s.rank) > apart)
            return i;
    return placed ? __builtin_ctz(placed) : NO_AXIS;
}

static pleat_status settle_order(importer *im, value *v, int channels, unsigned placed,
                                 axis_order *order, pleat_error *error)
{
    TRY(choose_placed(im, v, &placed, error));
    if (find_order(im, v, placed, channels, order))
        return PLEAT_OK;
    *order = order_with_channels(v->shape.rank, placed,
                                 channels == NO_AXIS ? stored_axis(im, v, placed) : channels);
    return copy_into_order(im, v, order, error);
}

pleat_status require_channels_on(importer *im, value *v, int channels, unsigned axes,
                                 axis_order *order, pleat_error *error)
{
    axes |= channels == NO_AXIS ? 0 : 1U << channels;
    TRY(require_image(v, error));
    TRY(spare_the_batch(im, axes, error));
    return settle_order(im, v, channels, axes, order, error);
}

pleat_status require_any_order(importer *im, value *v, unsigned axes, axis_order *order,
                               pleat_error *error)
{
    return require_channels_on(im, v, NO_AXIS, axes, order, error);
}

/* Adds to *axes those along which any of the values is long. */
static pleat_status align_ranks(importer *im, value *const *values, int count, unsigned *axes,
                                pleat_error *error)
{
    int rank = 0;
    for (int i = 0; i < count; i++)
        rank = (int)max64(rank, values[i]->shape.rank);
    const value *first = NULL;
    for (int i = 0; i < count; i++) {
        value *v = values[i];
        onnx_shape s = shape_with_rank(&v->shape, rank);
        if (v->kind == VALUE_CONSTANT) {
            TRY(spare_the_batch(im, long_axes(&s), error));
        } else {
            first = first ? first : v;
            TRY(require_image(v, error));
            TRY(spare_the_batch(im, v->shape.rank < rank || s.dims[0] != first->shape.dims[0],
                                error));
            v->shape = s;
            s = sample_shape(im, v);
        }
        *axes |= long_axes(&s);
    }
    return first ? PLEAT_OK : require_image(values[0], error);
}

/* The image whose order saves the most copying. */
static value *leading_image(const importer *im, value *const *values, int count, unsigned axes)
{
    value *best = NULL;
    int64_t most = 0;
    for (int i = 0; i < count; i++) {
        if (values[i]->kind == VALUE_CONSTANT)
            continue;
        axis_order order;
        unsigned placed = axes;
        const bool lies = choose_placed(im, values[i], &placed, NULL) == PLEAT_OK &&
                          find_order(im, values[i], placed, NO_AXIS, &order);
        const int64_t worth = 2 * shape_values(im->draft.nodes[values[i]->layer].shape) + lies;
        if (worth > most) {
            best = values[i];
            most = worth;
        }
    }
    return best;
}

pleat_status require_one_order(importer *im, value *const *values, int count, unsigned axes,
                               axis_order *order, pleat_error *error)
{
    TRY(spare_the_batch(im, axes, error));
    TRY(align_ranks(im, values, count, &axes, error));
    TRY(settle_order(im, leading_image(im, values, count, axes), NO_AXIS, axes, order, error));
    for (int i = 0; i < count; i++)
        if (values[i]->kind != VALUE_CONSTANT)
            TRY(require_order(im, values[i], order, error));
    return PLEAT_OK;
}

pleat_status constant_in_order(importer *im, const value *constant, const axis_order *order,
                               value *laid, tensor_shape *shape, pleat_error *error)
{
    TRY(require_constant(constant, error));
    const onnx_shape s =
        shape_with_rank(&constant->shape, (int)max64(order->rank, constant->shape.rank));
    tensor_view view;
    if (s.rank == order->rank)
        *shape = shape_in_order(&s, order, &view);
    if (s.rank != order->rank || shape_values(*shape) != shape_count(&s)) {
        TRY(spare_the_batch(im, 1, error));
        return UNSUPPORTED(error, "'%s' is %s, which has axes that the image lacks", constant->name,
                           format_value(constant).chars);
    }
    *laid = *constant;
    return reorder_constant(im, laid, &view, error);
}

/* ---- Results ---- */

void result_like(importer *im, const value *x)
{
    im->result.shape = x->shape;
    im->result.view = x->view;
}

void result_in_order(importer *im, const axis_order *order)
{
    const tensor_shape shape = im->draft.nodes[im->result.layer].shape;
    onnx_shape s = {order->rank, {1, 1}};
    for (int i = 0; i < s.rank; i++)
        s.dims[i] = order->of[i] == NO_AXIS ? 1 : *shape_axis(&shape, order->of[i]);
    s.dims[0] = times_batch(im, s.dims[0]);
    im->result.shape = s;
    im->result.view = view_in_order(shape, order);
}

pleat_status add_layer_seen_as(importer *im, node *n, const axis_order *order, onnx_shape shape,
                               pleat_error *error)
{
    TRY(add_layer(im, n, order->rank, error));
    result_in_order(im, order);
    im->result.shape = shape;
    return PLEAT_OK;
}

void squeeze_result(importer *im, unsigned axes)
{
    const onnx_shape old = im->result.shape;
    onnx_shape *s = &im->result.shape;
    *s = (onnx_shape){0, {1, 1}};
    for (int i = 0; i < old.rank; i++)
        if (!(axes >> i & 1))
            s->dims[s->rank++] = old.dims[i];
}
