#include "model/donor.h"

#include <stdio.h>

#include "base/memory.h"
#include "model/model_file.h"
#include "model/onnx/onnx.h"
#include "model/weight_names.h"

bool is_donor(const reader *in)
{
    return is_safetensors(in) || is_onnx(in);
}

static pleat_status list_onnx_tensors(donor *d, pleat_error *error)
{
    const graph *g = &d->model->graph;
    const int64_t most = (int64_t)g->count * MAX_NODE_PARAMS;
    d->file.tensors = memory_zeroed(most, sizeof *d->file.tensors);
    d->names = memory_zeroed(most, sizeof *d->names);
    if (!d->file.tensors || !d->names)
        return FAIL_MEMORY(error, most * KIB, d->in.path);
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (int i = 0; i < n->param_count; i++, d->file.count++) {
            const parameter *p = &n->params[i];
            stored_tensor *tensor = &d->file.tensors[d->file.count];
            d->names[d->file.count] = parameter_name(n, i);
            *tensor = (stored_tensor){.name = d->names[d->file.count].chars,
                                      .rank = p->rank,
                                      .count = p->size,
                                      .begin = p->offset};
            memcpy(tensor->shape, p->shape, sizeof p->shape);
        }
    }
    return PLEAT_OK;
}

pleat_status donor_start(const pleat_context *context, donor *d, known_sizes input,
                         pleat_error *error)
{
    if (!is_donor(&d->in))
        return reader_wrong_format(&d->in, "a safetensors or ONNX file", error);
    if (!is_safetensors(&d->in)) {
        TRY(onnx_read(context, &d->in, input, &d->model, error));
        return list_onnx_tensors(d, error);
    }
    TRY(safetensors_read_header(&d->in, &d->file, error));
    const pleat_status status = model_file_describe(&d->file, &d->model, error);
    if (status != PLEAT_OK)
        error_prefix(error, "%s", d->in.path);
    return status;
}

void donor_close(donor *d)
{
    reader_close(&d->in);
    safetensors_free(&d->file);
    model_destroy(d->model);
    free(d->names);
    *d = (donor){0};
}

stored_tensor *donor_find(const donor *d, const node *n, int index)
{
    /* DataParallel, torch.compile and Lightning put these in front. */
    static const char *const wrappers[] = {"", "module.", "_orig_mod.", "model."};
    for (int naming = 0; naming < NAMINGS; naming++) {
        const tensor_name own = weight_name(n, index, naming);
        for (int i = 0; own.chars[0] && i < COUNT_OF(wrappers); i++) {
            char name[2 * sizeof own];
            snprintf(name, sizeof name, "%s%s", wrappers[i], own.chars);
            stored_tensor *tensor = safetensors_find(&d->file, name);
            if (tensor)
                return tensor;
        }
    }
    return NULL;
}

pleat_status donor_claim(const donor *d, stored_tensor *tensor, const char *name,
                         const parameter *p, float *arena, pleat_error *error)
{
    if (!tensor || tensor->values)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: tensor '%s' is missing; are these the weights of another network?",
                    d->in.path, name);
    /* A dense layer may have been stored as a convolution over its whole input. */
    const bool flattens = p->rank == 2 && tensor->rank == 4 && tensor->shape[0] == p->shape[0] &&
                          tensor->count == p->shape[0] * p->shape[1];
    /* And a signal's filters as those of an image with one row. */
    const bool has_row = p->rank == 3 && tensor->rank == 4 && tensor->shape[2] == 1 &&
                         tensor->shape[3] == p->shape[2] &&
                         memcmp(tensor->shape, p->shape, 2 * sizeof *p->shape) == 0;
    if (!flattens && !has_row &&
        (tensor->rank != p->rank ||
         memcmp(tensor->shape, p->shape, (size_t)p->rank * sizeof *p->shape) != 0))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: tensor '%s' is %s, but the network needs %s",
                    d->in.path, tensor->name, format_sizes(tensor->shape, tensor->rank).chars,
                    format_sizes(p->shape, p->rank).chars);
    tensor->values = arena + p->offset;
    tensor->part = (range){p->first, p->first + p->size};
    return PLEAT_OK;
}

pleat_status donor_read_claimed(donor *d, pleat_error *error)
{
    if (!is_onnx_donor(d))
        return safetensors_read_values(&d->in, &d->file, error);
    for (const stored_tensor *t = d->file.tensors; t < d->file.tensors + d->file.count; t++)
        if (t->values && d->model->weights)
            floats_copy(t->values, d->model->weights + t->begin + t->part.first,
                        range_size(t->part));
    return PLEAT_OK;
}
