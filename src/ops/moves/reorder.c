#include "ops/moves/reorder.h"

#include <stdlib.h>

#include "ops/moves/patterns.h"
#include "ops/onnx/order.h"
#include "ops/onnx/views.h"

/* To channels first, through the view, and back to channels last. Those make one pass, unless the
 * view cuts across channels and pixels in a way that strides cannot follow. */
enum { STAGES = 3 };

typedef struct {
    int count;
    tensor_view passes[STAGES];
} reordering;

static int64_t spare_floats(const layer *l)
{
    return round_up(layer_room(l), LINE);
}

pleat_status prepare_reordering(layer *l, tensor_view view, pleat_error *error)
{
    reordering *r = l->state = malloc(sizeof *r);
    if (!r)
        return FAIL_MEMORY(error, sizeof *r, "a layer");
    *r = (reordering){1, {channels_first_view(l->inputs[0])}};
    const tensor_view later[] = {view, channels_last_view(l->node->shape)};
    for (int i = 0; i < COUNT_OF(later); i++)
        if (!compose_views(&r->passes[r->count - 1], &later[i], &r->passes[r->count - 1]))
            r->passes[r->count++] = later[i];
    l->forward_scratch = l->backward_scratch = (r->count - 1) * spare_floats(l);
    return PLEAT_OK;
}

static void reorder(const layer *l, const layer_call *call, bool backward)
{
    const reordering *r = l->state;
    const float *from = backward ? call->dy : call->x[0];
    for (int i = 0; i < r->count; i++) {
        const strided_move move = move_of_view(&r->passes[backward ? r->count - 1 - i : i], call->n,
                                               shape_values(l->node->shape));
        float *to = i + 1 < r->count ? call->scratch + i * spare_floats(l)
                    : backward       ? call->dx[0]
                                     : call->y;
        layer_move(l, backward ? move_reversed(move) : move, from, to);
        from = to;
    }
}

void reorder_forward(const layer *l, const layer_call *call)
{
    reorder(l, call, false);
}

void reorder_backward(const layer *l, const layer_call *call)
{
    reorder(l, call, true);
}

void write_reordering(layer_writer *l, tensor_view view)
{
    /* A size of 0 keeps the batch. */
    int64_t sizes[1 + MAX_VIEW_LOOPS] = {0}, perm[1 + MAX_VIEW_LOOPS] = {0};
    if (view.count > 0) {
        view_as_transposition(&view, sizes + 1, perm + 1);
        for (int i = 1; i <= view.count; i++)
            perm[i]++;
        const char *inputs[] = {l->operands[0],
                                write_integers(l->w, part_name(l, "split"), sizes, 1 + view.count)};
        inputs[0] = write_part(l, "Reshape", "cut", inputs, 2);
        l->operands[0] = write_part(l, "Transpose", "turned", inputs, 1);
        write_ints(l->w, "perm", perm, 1 + view.count);
    }
    node_sizes(&(node){.shape = l->n->shape, .spatial_axes = l->rank - 2}, false, sizes + 1);
    l->operands[l->operand_count++] = write_integers(l->w, part_name(l, "shape"), sizes, l->rank);
    write_main(l, "Reshape");
}

pleat_status import_reordering(importer *im, pleat_error *error)
{
    const int layers = im->draft.count;
    char name[MAX_NAME];
    choose_name(im, NULL, name);
    TRY(import_reshape(im, error));
    value *y = &im->result;
    if (y->kind != VALUE_IMAGE || y->shape.rank < 2 || y->shape.rank > 1 + LAYER_AXES ||
        y->shape.dims[0] != im->batch)
        return PLEAT_OK;
    TRY(rearrange_into(im, y, image_of(y), y->shape.rank - 2, error));
    if (y->layer >= layers && name[0])
        memcpy(im->draft.nodes[y->layer].name, name, MAX_NAME);
    return PLEAT_OK;
}
