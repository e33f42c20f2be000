/* ONNX's operators that take some indices along an axis. Of an image, those are slices, which
 * Gather then joins. */
#include <inttypes.h>
#include <string.h>

#include "ops/moves/concat.h"
#include "ops/moves/slice.h"
#include "ops/onnx/constants.h"
#include "ops/onnx/views.h"

/* Into im->result. */
static pleat_status take_run(importer *im, value x, int axis, index_run run, pleat_error *error)
{
    if (x.kind != VALUE_CONSTANT)
        return slice_image(im, x, axis, run, error);
    onnx_shape shape = x.shape;
    shape.dims[axis] = run.count;
    TRY(new_constant(im, shape, x.integer, &im->result, error));
    const int64_t inner = shape_span(&shape, axis + 1, shape.rank), count = shape_count(&shape);
    for (int64_t row = 0; run.count > 0 && row * inner < count; row++) {
        const int64_t from =
            row / run.count * x.shape.dims[axis] + run.first + row % run.count * run.step;
        memcpy(im->result.numbers + row * inner, x.numbers + from * inner,
               (size_t)inner * sizeof(double));
    }
    im->result.from_initializer = x.from_initializer;
    return PLEAT_OK;
}

static pleat_status require_data(importer *im, value *x, pleat_error *error)
{
    return x->kind == VALUE_CONSTANT ? require_numbers(im, x, error) : require_image(x, error);
}

/* A symbolic size has no indices to count. */
static pleat_status resolve_cut_axis(importer *im, int64_t given, int *axis, pleat_error *error)
{
    TRY(resolve_axis(given, im->inputs[0]->shape.rank, axis, error));
    return spare_the_batch(im, is_symbolic(im->inputs[0]->shape.dims[*axis]), error);
}

static index_run run_of_slice(int64_t size, int64_t start, int64_t end, int64_t step)
{
    const int64_t backward = step < 0, first = slice_bound(start, size, 0, size - backward),
                  stop = slice_bound(end, size, -backward, size - backward),
                  length = size == 0 ? 0 : max64(backward ? first - stop : stop - first, 0);
    return (index_run){first, ceil_div(length, backward ? -step : step), step};
}

/* Exporters spell out the batch's axis too, from 0 to its size or beyond any. */
static bool takes_whole_batch(int64_t size, int64_t start, int64_t end, int64_t step)
{
    return is_symbolic(size) && start == 0 && step == 1 && (end == size || end >= INT32_MAX);
}

static pleat_status import_slice(importer *im, pleat_error *error)
{
    integer_list starts, ends, axes, steps;
    TRY(require_data(im, im->inputs[0], error));
    TRY(list_setting(im, "starts", 1, &starts, error));
    TRY(list_setting(im, "ends", 2, &ends, error));
    TRY(list_setting(im, "axes", 3, &axes, error));
    TRY(list_setting(im, NULL, 4, &steps, error));
    if (ends.count != starts.count || (axes.given && axes.count != starts.count) ||
        (steps.given && steps.count != starts.count))
        return MALFORMED(error, "its lists differ in length");
    im->result = *im->inputs[0];
    for (int i = 0, axis; i < starts.count; i++) {
        const int64_t step = steps.given ? steps.at[i] : 1;
        TRY(resolve_axis(axes.given ? axes.at[i] : i, im->result.shape.rank, &axis, error));
        const int64_t size = im->result.shape.dims[axis];
        if (takes_whole_batch(size, starts.at[i], ends.at[i], step))
            continue;
        TRY(spare_the_batch(im, is_symbolic(size), error));
        if (is_symbolic(min64(min64(starts.at[i], ends.at[i]), step)))
            return refuse_batch_size(error);
        if (step == 0)
            return MALFORMED(error, "a step is 0");
        im->result.name = im->inputs[0]->name;
        TRY(take_run(im, im->result, axis, run_of_slice(size, starts.at[i], ends.at[i], step),
                     error));
    }
    return PLEAT_OK;
}

/* Without sizes the parts are equal, but for a last one that may be smaller. */
static pleat_status read_part_sizes(importer *im, int64_t size, int64_t sizes[MAX_INPUTS],
                                    pleat_error *error)
{
    const int64_t parts = (int64_t)im->node->n_output, each = ceil_div(size, parts);
    const Onnx__Attribute *listed = find_attribute(im, "split");
    value *given = im->inputs[1];
    if (given)
        TRY(require_numbers(im, given, error));
    bool fits = parts == (listed  ? (int64_t)listed->n_ints
                          : given ? shape_count(&given->shape)
                                  : int_attribute(im, "num_outputs", parts));
    int64_t rest = size;
    for (int i = 0; fits && i < parts; i++) {
        sizes[i] = listed  ? listed->ints[i]
                   : given ? number_as_size(given->numbers[i])
                           : min64(each, rest);
        fits = sizes[i] >= 0 && sizes[i] <= rest;
        rest -= fits ? sizes[i] : 0;
    }
    return fits && rest == 0
               ? PLEAT_OK
               : MALFORMED(error, "its %d outputs do not share out an axis of %" PRId64, (int)parts,
                           size);
}

static pleat_status import_split(importer *im, pleat_error *error)
{
    value *x = im->inputs[0];
    int64_t sizes[MAX_INPUTS] = {0}, first = 0;
    int axis;
    TRY(require_data(im, x, error));
    TRY(resolve_cut_axis(im, int_attribute(im, "axis", 0), &axis, error));
    TRY(read_part_sizes(im, x->shape.dims[axis], sizes, error));
    for (size_t i = 0; i < im->node->n_output; first += sizes[i++]) {
        if (!(im->wanted_outputs >> i & 1))
            continue;
        TRY(take_run(im, *x, axis, (index_run){first, sizes[i], 1}, error));
        im->later_results[i] = im->result;
    }
    im->result = im->later_results[0];
    return PLEAT_OK;
}

/* The longest run that starts with index number `at`. */
static index_run run_from(const int64_t *indices, int64_t at, int64_t count)
{
    index_run run = {indices[at], 1, at + 1 < count ? indices[at + 1] - indices[at] : 0};
    while (run.step != 0 && at + run.count < count &&
           indices[at + run.count] == run.first + run.count * run.step)
        run.count++;
    return run;
}

static pleat_status gather_image(importer *im, int axis, const int64_t *indices, int64_t count,
                                 pleat_error *error)
{
    value parts[MAX_INPUTS], *listed[MAX_INPUTS];
    int held = 0;
    for (int64_t at = 0; at < count;) {
        const index_run run = run_from(indices, at, count);
        TRY(slice_image(im, *im->inputs[0], axis, run, error));
        at += run.count;
        listed[held] = &parts[held];
        parts[held++] = im->result;
        if (held > 1 && (held == MAX_INPUTS || at == count)) {
            TRY(join_values(im, listed, held, axis, error));
            parts[0] = im->result;
            held = 1;
        }
    }
    return count > 0 ? PLEAT_OK : slice_image(im, *im->inputs[0], axis, (index_run){0}, error);
}

static pleat_status gather_constant(importer *im, int axis, const int64_t *indices, int64_t picks,
                                    pleat_error *error)
{
    const value *x = im->inputs[0];
    onnx_shape shape = x->shape;
    shape.dims[axis] = picks;
    TRY(new_constant(im, shape, x->integer, &im->result, error));
    const int64_t inner = shape_span(&shape, axis + 1, shape.rank);
    for (int64_t i = 0, count = shape_count(&shape); i < count; i++) {
        const int64_t row = i / inner / picks * x->shape.dims[axis] + indices[i / inner % picks];
        im->result.numbers[i] = x->numbers[row * inner + i % inner];
    }
    return PLEAT_OK;
}

static pleat_status import_gather(importer *im, pleat_error *error)
{
    value *x = im->inputs[0], *given = im->inputs[1];
    int axis;
    TRY(require_data(im, x, error));
    TRY(require_numbers(im, given, error));
    TRY(resolve_cut_axis(im, int_attribute(im, "axis", 0), &axis, error));
    const onnx_shape old = x->shape;
    if (old.rank - 1 + given->shape.rank > MAX_AXES)
        return UNSUPPORTED(error, "its result has more than %d axes", MAX_AXES);
    const int64_t size = old.dims[axis], count = shape_count(&given->shape);
    int64_t *indices = pool_alloc(&im->memory, count, sizeof *indices);
    if (!indices)
        return FAIL_MEMORY(error, 8 * count, "a constant");
    for (int64_t i = 0; i < count; i++) {
        const double index = given->numbers[i];
        if (!(index >= (double)-size && index < (double)size))
            return MALFORMED(error, "index %g is out of range", index);
        indices[i] = (int64_t)index + (index <= -1 ? size : 0);
    }
    if (x->kind != VALUE_CONSTANT)
        TRY(spare_the_batch(im, axis == 0, error));
    TRY((x->kind == VALUE_CONSTANT ? gather_constant : gather_image)(im, axis, indices, count,
                                                                     error));
    onnx_shape shape = {0, {1, 1}};
    for (int i = 0; i < old.rank; i++)
        for (int j = 0; j < (i == axis ? given->shape.rank : 1); j++)
            shape.dims[shape.rank++] = i == axis ? given->shape.dims[j] : old.dims[i];
    im->result.shape = shape;
    return PLEAT_OK;
}

/* The parts have the listed sizes, or all have one size but for the last. */
static pleat_status import_sequence(importer *im, pleat_error *error)
{
    value *x = im->inputs[0], *sizes = im->inputs[1];
    int axis;
    TRY(require_image(x, error));
    TRY(resolve_cut_axis(im, int_attribute(im, "axis", 0), &axis, error));
    if (sizes)
        TRY(require_numbers(im, sizes, error));
    const bool is_listed = sizes && sizes->shape.rank > 0;
    const int64_t whole = x->shape.dims[axis],
                  each = sizes && !is_listed ? number_as_size(sizes->numbers[0]) : 1;
    const int64_t count = is_listed  ? shape_count(&sizes->shape)
                          : each > 0 ? ceil_div(whole, min64(each, whole))
                                     : 0;
    int64_t *starts = pool_alloc(&im->memory, count + 1, sizeof *starts);
    if (!starts)
        return FAIL_MEMORY(error, 8 * count, "a sequence");
    bool fits = true;
    starts[0] = 0;
    for (int64_t i = 0; fits && i < count; i++) {
        const int64_t rest = whole - starts[i],
                      size = is_listed ? number_as_size(sizes->numbers[i]) : min64(each, rest);
        fits = size >= 0 && size <= rest;
        starts[i + 1] = starts[i] + (fits ? size : 0);
    }
    if (!fits || starts[count] != whole)
        return MALFORMED(error, "its parts do not share out an axis of %" PRId64, whole);
    im->result = *x;
    im->result.kind = VALUE_SEQUENCE;
    im->result.parts =
        (value_parts){starts, count, axis, sizes || int_attribute(im, "keepdims", 1)};
    return PLEAT_OK;
}

static pleat_status import_part(importer *im, pleat_error *error)
{
    value x = *im->inputs[0];
    const value_parts parts = x.parts;
    double given = 0;
    TRY(number_setting(im, NULL, 1, &given, error));
    if (!(given >= (double)-parts.count && given < (double)parts.count))
        return MALFORMED(error, "index %g is out of range", given);
    const int64_t *start = parts.starts + (int64_t)given + (given <= -1 ? parts.count : 0);
    x.kind = VALUE_IMAGE;
    TRY(take_run(im, x, parts.axis, (index_run){start[0], start[1] - start[0], 1}, error));
    onnx_shape *shape = &im->result.shape;
    shape->rank -= !parts.keeps_axis;
    for (int i = parts.axis; !parts.keeps_axis && i <= shape->rank; i++)
        shape->dims[i] = i < shape->rank ? shape->dims[i + 1] : 1;
    return PLEAT_OK;
}

const onnx_operator slicing_operators[] = {
    {"SequenceAt", import_part, 2, 2, .attributes = ""},
    {"SplitToSequence", import_sequence, 1, 2, .attributes = "axis:i keepdims:i"},
    {"Gather", import_gather, 2, 2, .attributes = "axis:i"},
    {"Slice", import_slice, 1, 5, .attributes = "starts:I ends:I axes:I"},
    {"Split", import_split, 1, 2, .attributes = "axis:i split:I num_outputs:i"},
    {0}};

/* PyTorch's as_strided, where it only says how the values lie in memory. */
static bool takes_all_in_order(importer *im, const chain_match *match)
{
    const value *x = chain_value(match, "x");
    value *indices = chain_value(match, "indices"), *sizes = chain_value(match, "sizes");
    onnx_shape shape = x->shape;
    if (shape.rank > 0 && shape.dims[0] == SYMBOLIC_BATCH && indices->stands_for_batch)
        shape.dims[0] = 2;
    bool does =
        indices->kind == VALUE_CONSTANT && sizes->kind == VALUE_CONSTANT &&
        sizes->shape.rank == 1 && sizes->shape.dims[0] == 1 &&
        indices->stands_for_batch == is_symbolic(im->batch) && indices->shape.rank == shape.rank &&
        memcmp(indices->shape.dims, shape.dims, (size_t)shape.rank * sizeof *shape.dims) == 0 &&
        require_numbers(im, indices, NULL) == PLEAT_OK;
    for (int64_t i = 0; does && i < shape_count(&shape); i++)
        does = indices->numbers[i] == (double)i;
    return does;
}

static pleat_status keep_as_it_is(importer *im, const chain_match *match, pleat_error *error)
{
    return import_identity(im, error);
}

const onnx_chain slicing_chains[] = {
    {"g=Gather(r=Reshape(x, sizes), indices)", keep_as_it_is, takes_all_in_order}, {0}};
