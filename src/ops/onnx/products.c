#include "ops/onnx/products.h"

#include "ops/list.h"
#include "ops/onnx/arithmetic.h"
#include "ops/onnx/constants.h"
#include "ops/onnx/order.h"

static void set_number(node *n, const char *key, int64_t number)
{
    *setting_number(setting_named(n->op->settings, slice_of(key)), n) = number;
}

/* Gives x a layer whose channels are its last axis, and whose pixels its rows in any order. */
static pleat_status require_rows(importer *im, value *x, axis_order *order, pleat_error *error)
{
    const tensor_shape held = im->draft.nodes[x->layer].shape;
    const tensor_view stored = channels_last_view(held);
    if (x->shape.dims[x->shape.rank - 1] == held.c && same_view(&x->view, &stored)) {
        *order = (axis_order){1 + LAYER_AXES, {NO_AXIS}};
        for (int i = 1; i <= LAYER_AXES; i++)
            order->of[i] = i % LAYER_AXES;
        return PLEAT_OK;
    }
    const int last = fold_around(im, x, x->shape.rank - 1);
    return require_channels_on(im, x, last, 0, order, error);
}

/* Multiplies the last axis of x by `weights`, which are units x features. With several groups, each
 * has its own share of that axis. */
static pleat_status multiply_rows(importer *im, value x, value *weights, int64_t groups,
                                  pleat_error *error)
{
    onnx_shape shape = x.shape;
    const int64_t units = weights->shape.dims[0];
    const bool is_dense = shape.rank == 2 && shape.dims[0] == im->batch && groups == 1;
    axis_order order = usual_order(2);
    TRY(spare_the_batch(im, shape.rank == 1, error));
    if (!is_dense)
        TRY(require_rows(im, &x, &order, error));
    else if (!is_plain_view(&x))
        TRY(require_flat(im, &x, error));
    node n = layer_on(op_named(slice_of(is_dense ? "dense" : "conv")), &x);
    set_number(&n, is_dense ? "outputs" : "filters", units);
    set_number(&n, "bias", 0);
    if (!is_dense)
        set_number(&n, "groups", groups);
    TRY(add_weighted_layer(im, &n, 2, &weights, error));
    result_in_order(im, &order);
    shape.dims[shape.rank - 1] = units;
    im->result.shape = shape;
    return PLEAT_OK;
}

static pleat_status swap_axes(importer *im, value *v, int first, pleat_error *error)
{
    int perm[MAX_AXES];
    for (int i = 0; i < MAX_AXES; i++)
        perm[i] = i == first ? i + 1 : i == first + 1 ? first : i;
    return transpose_value(im, v, perm, error);
}

/* A stack of matrices, each for its own rows of x, makes the groups of a convolution. */
static pleat_status multiply_stack(importer *im, value x, value *weights, pleat_error *error)
{
    const onnx_shape stack = weights->shape;
    onnx_shape shape = x.shape;
    const int rank = shape.rank;
    int first = 0;
    while (stack.dims[first] == 1)
        first++;
    TRY(spare_the_batch(im, first == 0, error));
    for (int i = first; i < rank - 2; i++)
        if (stack.dims[i] != shape.dims[i])
            return UNSUPPORTED(error, "broadcasting within its stack of matrices is not supported");
    const int64_t groups = shape_span(&stack, 0, rank - 2), units = stack.dims[rank - 2],
                  features = stack.dims[rank - 1], rows = shape.dims[rank - 2];
    const int64_t outer = first ? shape.dims[0] : 1, inner = shape_span(&shape, 1, first);
    x.shape = (onnx_shape){5, {outer, inner, groups, rows, features}};
    TRY(swap_axes(im, &x, 2, error));
    x.shape = (onnx_shape){4, {outer, inner, rows, groups * features}};
    weights->shape = (onnx_shape){2, {groups * units, features}};
    TRY(multiply_rows(im, x, weights, groups, error));
    im->result.shape = (onnx_shape){5, {outer, inner, rows, groups, units}};
    TRY(swap_axes(im, &im->result, 2, error));
    shape.dims[rank - 1] = units;
    im->result.shape = shape;
    return PLEAT_OK;
}

/* x times the transposes of the matrices in `weights`. */
static pleat_status multiply(importer *im, value x, value *weights, pleat_error *error)
{
    const onnx_shape given = weights->shape;
    if (shape_count(&given) == 0 || x.shape.dims[x.shape.rank - 1] != given.dims[given.rank - 1]) {
        TRY(spare_the_batch(im, x.shape.rank == 1, error));
        return MALFORMED(error, "an input of %s does not fit weights of %s", format_value(&x).chars,
                         format_value(im->inputs[im->inputs[1]->kind == VALUE_CONSTANT]).chars);
    }
    if (given.rank > max64(x.shape.rank, 2)) {
        TRY(spare_the_batch(im, 1, error));
        if (x.shape.rank == 1)
            return UNSUPPORTED(error, "a vector times a stack of matrices is not supported");
        x.shape = shape_with_rank(&x.shape, given.rank);
    }
    if (shape_span(&given, 0, given.rank - 2) > 1) {
        weights->shape = shape_with_rank(&given, x.shape.rank);
        return multiply_stack(im, x, weights, error);
    }
    weights->shape = (onnx_shape){2, {given.dims[given.rank - 2], given.dims[given.rank - 1]}};
    return multiply_rows(im, x, weights, 1, error);
}

/* A B, where either is a constant. The flags say that an input is given as its transpose. */
static pleat_status import_product(importer *im, const bool transposed[2], pleat_error *error)
{
    /* A constant on the left makes (B' A')'. */
    const bool on_left = im->inputs[0]->kind == VALUE_CONSTANT;
    value x = *im->inputs[on_left];
    TRY(require_image(&x, error));
    TRY(require_constant(im->inputs[!on_left], error));
    value *weights = pool_copy(&im->memory, im->inputs[!on_left], 1, sizeof *weights);
    if (!weights)
        return FAIL_MEMORY(error, sizeof *weights, "the graph");
    if (x.shape.rank == 0 || weights->shape.rank == 0)
        return MALFORMED(error, "a scalar is not a matrix");
    const bool is_vector = weights->shape.rank == 1, turns = on_left && x.shape.rank > 1;
    if (is_vector)
        weights->shape = shape_with_rank(&weights->shape, 2);
    else if (transposed[!on_left] == on_left)
        TRY(swap_axes(im, weights, weights->shape.rank - 2, error));
    if (turns != transposed[on_left])
        TRY(swap_axes(im, &x, x.shape.rank - 2, error));
    TRY(multiply(im, x, weights, error));
    const int rank = im->result.shape.rank;
    if (is_vector)
        squeeze_result(im, 1U << (rank - 1));
    return turns && !is_vector ? swap_axes(im, &im->result, rank - 2, error) : PLEAT_OK;
}

static pleat_status import_matmul(importer *im, pleat_error *error)
{
    return import_product(im, (const bool[]){false, false}, error);
}

static pleat_status import_gemm(importer *im, pleat_error *error)
{
    const double alpha = float_attribute(im, "alpha", 1), beta = float_attribute(im, "beta", 1);
    const bool transposed[] = {int_attribute(im, "transA", 0), int_attribute(im, "transB", 0)};
    if (im->inputs[0]->shape.rank != 2 || im->inputs[1]->shape.rank != 2)
        return MALFORMED(error, "%s and %s are not both matrices",
                         format_value(im->inputs[0]).chars, format_value(im->inputs[1]).chars);
    TRY(import_product(im, transposed, error));
    im->result.name = im->node->output[0];
    return scale_and_shift_result(im, alpha, beta, im->inputs[2], error);
}

const onnx_operator product_operators[] = {
    {"Gemm", import_gemm, 2, 3, .attributes = "alpha:f beta:f transA:i transB:i broadcast:i"},
    {"MatMul", import_matmul, 2, 2, .attributes = ""},
    {0}};
