#include "ops/onnx/reductions.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "ops/axes.h"
#include "ops/onnx/arithmetic.h"
#include "ops/onnx/functions.h"
#include "ops/onnx/order.h"

extern const op op_global_avgpool;

static double folded(const op *kind, double total, double x)
{
    const fold_kind fold = fold_of(kind);
    if (fold == FOLD_MAX || fold == FOLD_MIN)
        return isnan(total) || (fold == FOLD_MAX ? total > x : total < x) ? total : x;
    return fold == FOLD_PRODUCT ? total * x : total + (kind == &op_reduce_l2 ? x * x : x);
}

static pleat_status reduce_constant(importer *im, const op *kind, value *x, unsigned axes,
                                    pleat_error *error)
{
    onnx_shape kept = x->shape;
    for (int i = 0; i < kept.rank; i++)
        kept.dims[i] = axes >> i & 1 ? 1 : kept.dims[i];
    TRY(require_numbers(im, x, error));
    TRY(new_constant(im, kept, x->integer, &im->result, error));
    double *totals = im->result.numbers;
    const int64_t count = shape_count(&kept), terms = shape_count(&x->shape);
    for (int64_t i = 0; i < count; i++)
        totals[i] = empty_total(fold_of(kind));
    for (int64_t i = 0; i < terms; i++) {
        int64_t at = 0, step = 1, rest = i;
        for (int axis = kept.rank - 1; axis >= 0; step *= kept.dims[axis--]) {
            at += axes >> axis & 1 ? 0 : rest % x->shape.dims[axis] * step;
            rest /= x->shape.dims[axis];
        }
        totals[at] = folded(kind, totals[at], x->numbers[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        const double total = kind == &op_reduce_l2     ? sqrt(totals[i])
                             : kind == &op_reduce_mean ? totals[i] * (double)count / (double)terms
                                                       : totals[i];
        if (x->integer && !isfinite(total))
            return UNSUPPORTED(error, "it reduces no integers, or the size of the batch");
        totals[i] = x->integer ? trunc(total) : total;
    }
    return PLEAT_OK;
}

/* The mean of whole channels is the pooling that convolutions can fuse with. */
static bool is_global_pool(const importer *im, const op *kind, tensor_shape held, unsigned axes)
{
    return kind == &op_reduce_mean && !is_marked_as(im, kind) &&
           same_shape(shape_without(held, axes), vector_shape(held.c));
}

/* The result keeps the axes. */
static pleat_status reduce(importer *im, const op *kind, value x, unsigned axes, pleat_error *error)
{
    if (x.kind == VALUE_CONSTANT)
        return reduce_constant(im, kind, &x, axes, error);
    if (!axes) {
        im->result = x;
        return kind == &op_reduce_l2
                   ? apply_function(im, ACTIVATION_ABS, WITHOUT_SETTINGS, &x, error)
                   : PLEAT_OK;
    }
    onnx_shape shape_before;
    if (merge_like_axes(im, (value *[]){&x}, 1, &axes, &shape_before)) {
        TRY(reduce(im, kind, x, axes, error));
        im->result.shape = shape_before;
        return PLEAT_OK;
    }
    axis_order order;
    const tensor_shape held = im->draft.nodes[x.layer].shape;
    /* However a reshape has cut up the pixels. */
    if (is_plain_view(&x) && x.shape.dims[0] == im->batch && x.shape.dims[1] == held.c &&
        x.shape.rank <= 1 + LAYER_AXES && axes == (1U << x.shape.rank) - 4 &&
        kind == &op_reduce_mean && !is_marked_as(im, kind)) {
        node n = layer_on(&op_global_avgpool, &x);
        return add_layer(im, &n, x.shape.rank, error);
    }
    TRY(require_any_order(im, &x, axes, &order, error));
    const unsigned own = layer_axes_of(&order, axes);
    const bool pools = is_global_pool(im, kind, im->draft.nodes[x.layer].shape, own);
    node n = layer_on(pools ? &op_global_avgpool : kind, &x);
    if (!pools)
        SETTINGS_OF(&n, reduce_settings)->axes = own - 1;
    TRY(add_layer(im, &n, x.shape.rank, error));
    result_in_order(im, &order);
    return PLEAT_OK;
}

static pleat_status apply_to_result(importer *im, activation kind, double alpha, pleat_error *error)
{
    value x = im->result;
    return apply_function(im, kind, (function_settings){alpha, 0}, &x, error);
}

/* As m + log(sum(exp(x - m))), where m is the maximum, kept finite. */
static pleat_status log_sum_exp(importer *im, value x, unsigned axes, pleat_error *error)
{
    x.exclusive = false;
    TRY(reduce(im, &op_reduce_max, x, axes, error));
    value most = im->result;
    TRY(apply_function(im, ACTIVATION_CLIP, (function_settings){-FLT_MAX, FLT_MAX}, &most, error));
    most = im->result;
    most.exclusive = false;
    TRY(combine_values(im, '-', x, most, error));
    TRY(apply_to_result(im, ACTIVATION_EXP, 0, error));
    TRY(reduce(im, &op_reduce_sum, im->result, axes, error));
    TRY(apply_to_result(im, ACTIVATION_LOG, 0, error));
    return combine_values(im, '+', im->result, most, error);
}

static pleat_status reduce_as_named(importer *im, unsigned axes, pleat_error *error)
{
    static const struct {
        const char *name;
        const op *kind;
        activation before, after;
    } forms[] = {{"ReduceSum", .kind = &op_reduce_sum},
                 {"ReduceMean", .kind = &op_reduce_mean},
                 {"ReduceMax", .kind = &op_reduce_max},
                 {"ReduceMin", .kind = &op_reduce_min},
                 {"ReduceProd", .kind = &op_reduce_prod},
                 {"ReduceL2", .kind = &op_reduce_l2},
                 {"ReduceL1", &op_reduce_sum, .before = ACTIVATION_ABS},
                 {"ReduceSumSquare", &op_reduce_sum, .before = ACTIVATION_POWER},
                 {"ReduceLogSum", &op_reduce_sum, .after = ACTIVATION_LOG}};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        if (strcmp(forms[i].name, im->node->op_type) != 0)
            continue;
        im->result = *im->inputs[0];
        if (forms[i].before)
            TRY(apply_to_result(im, forms[i].before, forms[i].before == ACTIVATION_POWER ? 2 : 0,
                                error));
        TRY(reduce(im, forms[i].kind, im->result, axes, error));
        return forms[i].after ? apply_to_result(im, forms[i].after, 0, error) : PLEAT_OK;
    }
    return log_sum_exp(im, *im->inputs[0], axes, error);
}

static pleat_status import_reduction(importer *im, pleat_error *error)
{
    const int rank = im->inputs[0]->shape.rank;
    integer_list list;
    unsigned axes;
    TRY(list_setting(im, "axes", 1, &list, error));
    TRY(resolve_axes(&list, rank, &axes, error));
    if (!axes && !int_attribute(im, "noop_with_empty_axes", 0))
        axes = (1U << rank) - 1;
    TRY(reduce_as_named(im, axes, error));
    if (!int_attribute(im, "keepdims", 1))
        squeeze_result(im, axes);
    return PLEAT_OK;
}

/* clang-format off */
#define REDUCTION(name) {name, import_reduction, 1, 2, .attributes = "axes:I keepdims:i noop_with_empty_axes:i"}
/* clang-format on */

const onnx_operator reduction_operators[] = {REDUCTION("ReduceSum"),
                                             REDUCTION("ReduceMean"),
                                             REDUCTION("ReduceMax"),
                                             REDUCTION("ReduceMin"),
                                             REDUCTION("ReduceProd"),
                                             REDUCTION("ReduceL1"),
                                             REDUCTION("ReduceL2"),
                                             REDUCTION("ReduceSumSquare"),
                                             REDUCTION("ReduceLogSum"),
                                             REDUCTION("ReduceLogSumExp"),
                                             {0}};

/* In opset 17, only ReduceSum takes its axes as an input. */
void write_reduction(layer_writer *l, const char *op_type)
{
    int64_t axes[LAYER_AXES];
    int count = 0;
    for (int axis = 0; axis < LAYER_AXES; axis++)
        if (reduced_axes(l->n) >> axis & 1)
            axes[count++] = axis_in_onnx(axis, l->rank);
    if (l->n->op == &op_reduce_sum)
        l->operands[l->operand_count++] = write_integers(l->w, part_name(l, "axes"), axes, count);
    write_main(l, op_type);
    if (l->n->op != &op_reduce_sum)
        write_ints(l->w, "axes", axes, count);
}
