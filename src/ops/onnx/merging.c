#include "ops/onnx/merging.h"

onnx_shape shape_with_rank(const onnx_shape *s, int rank)
{
    onnx_shape longer = {.rank = rank};
    for (int i = 0, added = rank - s->rank; i < rank; i++)
        longer.dims[i] = i < added ? 1 : s->dims[i - added];
    return longer;
}

tensor_shape shape_holding(onnx_shape sizes, int *spatial_axes)
{
    tensor_shape s = vector_shape(1);
    *spatial_axes = (int)clamp64(sizes.rank - 1, 0, SPATIAL_AXES);
    s.c = shape_span(&sizes, 0, sizes.rank - *spatial_axes);
    for (int back = 1; back <= *spatial_axes; back++)
        s.size[SPATIAL_AXES - back] = sizes.dims[sizes.rank - back];
    return s;
}

int fold_around(const importer *im, value *v, int axis)
{
    const onnx_shape s = v->shape;
    if (s.rank <= LAYER_AXES + (axis > 0 && s.dims[0] == im->batch))
        return axis;
    const int64_t after = shape_span(&s, axis + 1, s.rank);
    v->shape = axis ? (onnx_shape){4, {s.dims[0], shape_span(&s, 1, axis), s.dims[axis], after}}
                    : (onnx_shape){2, {s.dims[0], after}};
    return axis ? 2 : 0;
}

/* Whether axis i can join the one before it: one of them has a size of 1 in all the values, or each
 * value has both or neither, and both or neither are reduced. */
static bool is_like_the_last(const onnx_shape *shapes, int count, unsigned axes, int i)
{
    bool alike = (axes >> i & 1) == (axes >> (i - 1) & 1);
    int64_t longest[2] = {1, 1};
    for (int side = 0; side < 2; side++)
        for (const onnx_shape *s = shapes; s < shapes + count; s++)
            longest[side] = max64(longest[side], s->dims[i - side]);
    for (const onnx_shape *s = shapes; s < shapes + count; s++) {
        const int64_t size = s->dims[i], last = s->dims[i - 1];
        if ((size != 1 && size != longest[0]) || (last != 1 && last != longest[1]) || !size ||
            !last)
            return false;
        alike = alike && (size == 1) == (last == 1);
    }
    return alike || longest[0] == 1 || longest[1] == 1;
}

static void drop_axis(onnx_shape *s, int axis)
{
    s->dims[axis - 1] *= s->dims[axis];
    for (s->rank--; axis < s->rank; axis++)
        s->dims[axis] = s->dims[axis + 1];
}

bool merge_like_axes(const importer *im, value *const *values, int count, unsigned *axes,
                     onnx_shape *result)
{
    onnx_shape shapes[2] = {0};
    const int rank = (int)max64(values[0]->shape.rank, values[count - 1]->shape.rank);
    *result = (onnx_shape){.rank = rank};
    for (int i = 0; i < count; i++) {
        if (values[i]->kind != VALUE_CONSTANT && values[i]->shape.rank < rank && !im->is_one_sample)
            return false;
        shapes[i] = shape_with_rank(&values[i]->shape, rank);
    }
    for (int i = 0; i < rank; i++)
        result->dims[i] =
            *axes >> i & 1 ? 1 : shapes[shapes[0].dims[i] == 1 ? count - 1 : 0].dims[i];
    if (rank <= LAYER_AXES + (result->dims[0] == im->batch && !(*axes & 1)))
        return false;
    for (int i = rank - 1; i > !im->is_one_sample; i--) {
        if (!is_like_the_last(shapes, count, *axes, i))
            continue;
        /* The merged axis is reduced if a long one of the two was. */
        const unsigned own = *axes >> (shapes[0].dims[i] > 1 ? i : i - 1) & 1;
        *axes = (*axes & ((1U << (i - 1)) - 1)) | own << (i - 1) | *axes >> (i + 1) << i;
        for (int j = 0; j < count; j++)
            drop_axis(&shapes[j], i);
    }
    for (int i = 0; i < count && shapes[0].rank < rank; i++)
        values[i]->shape = shapes[i];
    return shapes[0].rank < rank;
}
