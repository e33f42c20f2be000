/* Arithmetic with a constant is fixed, and so is a tensor from Constant nodes, unless the file
 * keeps all of its weights in those. Layers that read one tensor share it. */
#include "model/onnx/learning.h"

/* One tensor of one layer of the draft. */
typedef struct {
    int layer, role;
} slot;

static value *tensor_at(const importer *im, slot s)
{
    return im->weights[s.layer].tensors[s.role];
}

static parameter_use *use_at(const importer *im, slot s)
{
    return &im->draft.nodes[s.layer].use;
}

static bool have_one_origin(const importer *im, slot a, slot b)
{
    const value *first = tensor_at(im, a), *second = tensor_at(im, b);
    return first && second && first->origin && first->origin == second->origin;
}

/* The first slot with the same origin, which may be `s` itself. */
static slot first_reader(const importer *im, const bool *live, slot s)
{
    for (int at = 1; at < s.layer; at++)
        for (int role = 0; live[at] && role < LEARNT_ROLES; role++)
            if (have_one_origin(im, (slot){at, role}, s))
                return (slot){at, role};
    return s;
}

/* PyTorch's exporters store equal tensors once, so parameters with a fixed start, such as the zeros
 * and ones of batch norms, are shared by layers that have nothing to do with each other. */
static pleat_status is_shared_by_chance(importer *im, slot s, bool *by_chance, pleat_error *error)
{
    value *v = tensor_at(im, s);
    const parameter *p = &im->draft.nodes[s.layer].params[s.role];
    *by_chance = !im->is_pleats && (s.role == BIAS || p->fan_in == 0);
    if (*by_chance)
        TRY(require_numbers(im, v, error));
    for (int64_t i = 0; *by_chance && i < shape_count(&v->shape); i++)
        *by_chance = v->numbers[i] == v->numbers[0] &&
                     (v->numbers[0] == 0 || v->numbers[0] == 1 || v->numbers[0] == p->start);
    return PLEAT_OK;
}

/* Whether two values with one origin hold the same numbers, or a matrix and its transpose. */
static bool can_tie(const importer *im, slot owner, slot s)
{
    const value *a = tensor_at(im, owner), *b = tensor_at(im, s);
    if (owner.role != s.role || (a->stored ? a->stored != b->stored : a->numbers != b->numbers))
        return false;
    return a->transposed == b->transposed ||
           (im->draft.nodes[owner.layer].params[WEIGHT].rank == 2 &&
            im->draft.nodes[s.layer].params[WEIGHT].rank == 2 && s.role == WEIGHT &&
            a->shape.dims[0] == b->shape.dims[1] &&
            a->shape.dims[0] == a->stored->dims[a->transposed]);
}

static pleat_status find_tie(importer *im, const bool *live, slot s, pleat_error *error)
{
    parameter_use *a = use_at(im, s);
    slot owner = {(int)a->tied_to[WEIGHT], BIAS};
    if (s.role == WEIGHT || !have_one_origin(im, owner, s)) {
        owner = first_reader(im, live, s);
        bool alone = owner.layer == s.layer;
        if (!alone)
            TRY(is_shared_by_chance(im, s, &alone, error));
        if (alone)
            return PLEAT_OK;
    }
    if (can_tie(im, owner, s)) {
        a->tied_to[s.role] = owner.layer;
        a->transposed |= tensor_at(im, owner)->transposed != tensor_at(im, s)->transposed;
        return PLEAT_OK;
    }
    a->constant[s.role] = use_at(im, owner)->constant[owner.role] = 1;
    NOTICE(im,
           "%s: %s and %s use '%.200s' in different forms, so training leaves that tensor as it is",
           im->path, im->draft.nodes[owner.layer].name, im->draft.nodes[s.layer].name,
           tensor_at(im, s)->origin->name);
    return PLEAT_OK;
}

pleat_status decide_what_learns(importer *im, const bool live[MAX_NODES], pleat_error *error)
{
    bool has_initializers = im->is_pleats;
    for (int at = 1; at < im->draft.count; at++) {
        const value *weight = im->weights[at].tensors[WEIGHT];
        has_initializers |= live[at] && weight && weight->from_initializer;
    }
    for (int at = 1; at < im->draft.count; at++) {
        for (int role = 0; live[at] && role < LEARNT_ROLES; role++) {
            const slot s = {at, role};
            const value *v = tensor_at(im, s);
            use_at(im, s)->constant[role] =
                im->weights[at].is_arithmetic || (v && has_initializers && !v->from_initializer);
            if (v)
                TRY(find_tie(im, live, s, error));
        }
    }
    return PLEAT_OK;
}
