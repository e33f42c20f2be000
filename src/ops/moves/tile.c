/* A tensor repeated along one axis: as a whole, or each index in turn. */
#include "ops/moves/tile.h"

#include "ops/moves/constant.h"
#include "ops/moves/reorder.h"
#include "ops/onnx/constants.h"

extern const op op_tile;

typedef struct {
    int64_t axis, repeats, each;
} tile_settings;

static const setting settings[] = {
    AXIS_SETTING(tile_settings, axis),
    {"repeats", SETTING_SIZE, SETTING_AT(tile_settings, repeats), .is_required = true},
    {"each", SETTING_YES_NO, SETTING_AT(tile_settings, each), .usual = 0},
    {0}};

static tile_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, tile_settings);
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const tile_settings *s = settings_of(n);
    *shape_axis(&n->shape, (int)s->axis) *= s->repeats;
    return check_axis(n, s->axis, error);
}

static strided_move move_of(const layer *l, int64_t n)
{
    const tile_settings *s = settings_of(l->node);
    strided_move move = move_of_box(n, l->inputs[0], l->inputs[0], l->node->shape);
    move_loop *once = &move.loops[1 + s->axis];
    move.loops[move.count++] = (move_loop){s->repeats, 0, (s->each ? 1 : once->size) * once->to};
    once->to *= s->each ? s->repeats : 1;
    return move;
}

static void forward(const layer *l, const layer_call *call)
{
    layer_move(l, move_of(l, call->n), call->x[0], call->y);
}

static void backward(const layer *l, const layer_call *call)
{
    layer_move_back(l, call, 0, move_of(l, call->n));
}

static const op_runner runner = {.forward = forward, .backward = backward};

/* ---- ONNX ---- */

void skip_repeats(const importer *im, value *v, const value *other)
{
    for (;;) {
        const node *n = &im->draft.nodes[v->layer];
        const int axis = (int)settings_of(n)->axis;
        if (n->op != &op_tile || *shape_axis(&im->draft.nodes[n->inputs[0]].shape, axis) != 1 ||
            *shape_axis(&im->draft.nodes[other->layer].shape, axis) != *shape_axis(&n->shape, axis))
            return;
        v->layer = n->inputs[0];
        v->exclusive = false;
    }
}

/* Keras upsamples by repeating a new axis of size 1, and merging it into the one before. Drops the
 * axes of size 1, and returns the number of that one, or 0 if it is only the batch. */
static int drop_new_axes(value *x, int axis)
{
    const onnx_shape old = x->shape;
    int before = 0;
    x->shape.rank = 1;
    for (int i = 1; i < old.rank; i++) {
        before = i == axis ? x->shape.rank - 1 : before;
        if (old.dims[i] != 1)
            x->shape.dims[x->shape.rank++] = old.dims[i];
    }
    return before;
}

/* Repeats im->result, an image. */
static pleat_status repeat_axis(importer *im, int axis, int64_t repeats, pleat_error *error)
{
    value x = im->result;
    onnx_shape shape = x.shape;
    if (repeats == 1)
        return PLEAT_OK;
    if (is_symbolic(repeats))
        return refuse_batch_size(error);
    if (repeats < 1 || repeats > MAX_DIMENSION)
        return UNSUPPORTED(error, "its result is empty, or too large");
    TRY(spare_the_batch(im, axis == 0, error));
    const int axes = im->draft.nodes[x.layer].spatial_axes;
    value merged = x;
    const int before = shape.dims[axis] == 1 && shape.rank > 2 + (axes ? axes : 2)
                           ? drop_new_axes(&merged, axis)
                           : 0;
    shape.dims[axis] *= repeats;
    x = before ? merged : x;
    axis = fold_around(im, &x, before ? before : axis);
    axis_order order;
    TRY(require_any_order(im, &x, 1U << axis, &order, error));
    node n = layer_on(&op_tile, &x);
    *settings_of(&n) = (tile_settings){order.of[axis], repeats, before > 0};
    return add_layer_seen_as(im, &n, &order, shape, error);
}

static pleat_status repeat_constant(importer *im, const int64_t *repeats, pleat_error *error)
{
    value x = im->result;
    onnx_shape shape = x.shape;
    bool grows = false;
    for (int i = 0; i < shape.rank; i++) {
        if (is_symbolic(repeats[i]))
            return refuse_batch_size(error);
        if (!checked_product((const int64_t[]){shape.dims[i], repeats[i]}, 2, &shape.dims[i]))
            return MALFORMED(error, "its result is of an impossible size");
        grows |= repeats[i] != 1;
    }
    if (!grows)
        return PLEAT_OK;
    TRY(require_numbers(im, &x, error));
    TRY(new_constant(im, shape, x.integer, &im->result, error));
    for (int64_t i = 0, count = shape_count(&shape); i < count; i++) {
        int64_t from = 0, step = 1;
        for (int64_t axis = shape.rank - 1, rest = i; axis >= 0; rest /= shape.dims[axis--]) {
            from += rest % shape.dims[axis] % x.shape.dims[axis] * step;
            step *= x.shape.dims[axis];
        }
        im->result.numbers[i] = x.numbers[from];
    }
    return PLEAT_OK;
}

/* Repeats im->result. A constant that is given a batch of open size becomes a layer. */
static pleat_status repeat_result(importer *im, int64_t *repeats, pleat_error *error)
{
    const int rank = im->result.shape.rank;
    if (im->result.kind != VALUE_CONSTANT) {
        TRY(require_image(&im->result, error));
        for (int axis = rank - 1; axis >= 0; axis--)
            TRY(repeat_axis(im, axis, repeats[axis], error));
        return PLEAT_OK;
    }
    const bool gains_batch =
        rank > 0 && repeats[0] == SYMBOLIC_BATCH && im->result.shape.dims[0] == 1;
    repeats[0] = gains_batch ? 1 : repeats[0];
    TRY(repeat_constant(im, repeats, error));
    return gains_batch ? give_each_sample(im, error) : PLEAT_OK;
}

static pleat_status import_tile(importer *im, pleat_error *error)
{
    integer_list repeats;
    TRY(list_setting(im, NULL, 1, &repeats, error));
    im->result = *im->inputs[0];
    if (repeats.count != im->result.shape.rank)
        return MALFORMED(error, "'%s' should have %d entries", im->inputs[1]->name,
                         im->result.shape.rank);
    return repeat_result(im, repeats.at, error);
}

/* Broadcasts im->result to the sizes in an input, by NumPy's rules. */
static pleat_status expand_result(importer *im, int input, pleat_error *error)
{
    integer_list sizes;
    TRY(list_setting(im, NULL, input, &sizes, error));
    if (sizes.count > MAX_AXES)
        return UNSUPPORTED(error, "a shape of %d axes is not supported", sizes.count);
    onnx_shape *shape = &im->result.shape;
    if (im->result.kind != VALUE_CONSTANT)
        TRY(spare_the_batch(im, sizes.count > shape->rank, error));
    *shape = shape_with_rank(shape, (int)max64(shape->rank, sizes.count));
    int64_t repeats[MAX_AXES] = {1};
    for (int i = 0, added = shape->rank - sizes.count; i < shape->rank; i++) {
        const int64_t wanted = i < added ? 1 : sizes.at[i - added];
        if (shape->dims[i] != wanted && shape->dims[i] != 1 && wanted != 1) {
            TRY(spare_the_batch(im, is_symbolic(min64(shape->dims[i], wanted)), error));
            return MALFORMED(error, "the shapes of its inputs do not broadcast");
        }
        repeats[i] = shape->dims[i] == 1 ? wanted : 1;
    }
    return repeat_result(im, repeats, error);
}

static pleat_status import_expand(importer *im, pleat_error *error)
{
    im->result = *im->inputs[0];
    return expand_result(im, 1, error);
}

static pleat_status import_constant_of_shape(importer *im, pleat_error *error)
{
    const Onnx__Attribute *given = find_attribute(im, "value");
    value fill = {0};
    if (given)
        TRY(stored_constant(im, given->t, &fill, error));
    TRY(given ? require_numbers(im, &fill, error)
              : new_constant(im, (onnx_shape){0}, false, &fill, error));
    if (shape_count(&fill.shape) != 1)
        return MALFORMED(error, "attribute 'value' should be one number");
    im->result = (value){.kind = VALUE_CONSTANT,
                         .name = im->node->output[0],
                         .integer = fill.integer,
                         .numbers = fill.numbers};
    return expand_result(im, 0, error);
}

static void add_integers(layer_writer *l, const char *role, const int64_t *numbers, int count)
{
    l->operands[1] = write_integers(l->w, part_name(l, role), numbers, count);
    l->operand_count = 2;
}

/* Each index is repeated along a new axis. */
static void write_tile(layer_writer *l, const char *op_type)
{
    const tile_settings *s = settings_of(l->n);
    const int64_t axis = onnx_axis(s->axis, l->rank) + s->each;
    int64_t repeats[] = {1, 1, 1, 1, 1, 1};
    repeats[axis] = s->repeats;
    if (s->each) {
        add_integers(l, "axes", &axis, 1);
        l->operands[0] = write_part(l, "Unsqueeze", "wider", l->operands, 2);
    }
    add_integers(l, "repeats", repeats, l->rank + (int)s->each);
    if (!s->each) {
        write_main(l, op_type);
        return;
    }
    l->operands[0] = write_part(l, op_type, "repeated", l->operands, 2);
    l->operand_count = 1;
    write_reordering(l, (tensor_view){0});
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){
        {"ConstantOfShape", import_constant_of_shape, 1, 1, .attributes = "value:t"},
        {"Expand", import_expand, 2, 2, .attributes = ""},
        {"Tile", import_tile, 2, 2, .attributes = ""},
        {0}},
    .written_as = "Tile", .write = write_tile};

const op op_tile = {
    .name = "tile",
    .version = 2,
    .settings = settings,
    .infer = infer,
    .is_identity = keeps_its_shape,
    .picks_values = true,
    .result_range = range_of_inputs,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner},
};
