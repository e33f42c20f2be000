#include "conv/gpu/staged.h"

#include <inttypes.h>

#include "conv/gpu/gpu.h"
#include "conv/plan.h"

typedef struct {
    const char *name;
    const float *given; /* or NULL */
    int64_t floats;
    enum { READ, WRITTEN, SCRATCH } use;
    float *on_device;
} staged_array;

static pleat_status stage(gpu *g, staged_array *a, pleat_error *error)
{
    const int64_t room = gpu_room(g, a->given);
    if (room >= 0 && room < a->floats)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s has %" PRId64 " floats, but needs %" PRId64,
                    a->name, room, a->floats);
    if (room >= 0 || !a->given) {
        a->on_device = (float *)a->given;
        return PLEAT_OK;
    }
    TRY(gpu_alloc(g, a->floats, a->name, &a->on_device, error));
    return a->use == READ ? gpu_upload(g, a->on_device, a->given, a->floats, error) : PLEAT_OK;
}

static pleat_status unstage(gpu *g, const staged_array *a, pleat_status status, pleat_error *error)
{
    if (a->on_device == a->given)
        return status;
    if (status == PLEAT_OK && a->use == WRITTEN)
        status = gpu_download(g, (float *)a->given, a->on_device, a->floats, error);
    gpu_free(g, a->on_device);
    return status;
}

pleat_status conv_run_staged(const conv_plan *plan, const conv_call *call, float *workspace,
                             pleat_error *error)
{
    gpu *g = plan->task.device.gpu;
    const conv_geometry *shape = &plan->task.geometry;
    const int64_t x = call->n * geometry_x_size(shape), y = call->n * geometry_y_size(shape);
    enum { X, DY, W, BIAS, Y, DX, DW, DBIAS, WORKSPACE, ARRAYS };
    staged_array a[ARRAYS] = {
        [X] = {"x", call->x, x, READ, NULL},
        [DY] = {"dy", call->dy, y, READ, NULL},
        [W] = {"w", call->w, geometry_w_size(shape), READ, NULL},
        [BIAS] = {"the bias", call->bias, result_side(&plan->task).channels, READ, NULL},
        [Y] = {"y", call->y, y, WRITTEN, NULL},
        [DX] = {"dx", call->dx, x, WRITTEN, NULL},
        [DW] = {"dw", call->dw, geometry_w_size(shape), WRITTEN, NULL},
        [DBIAS] = {"dbias", call->dbias, bias_summed_shape(&plan->task).c, WRITTEN, NULL},
        [WORKSPACE] = {"the workspace", workspace, conv_workspace_floats(plan), SCRATCH, NULL},
    };
    pleat_status status = PLEAT_OK;
    for (int i = 0; i < ARRAYS && status == PLEAT_OK; i++)
        status = stage(g, &a[i], error);
    if (status == PLEAT_OK) {
        const conv_call placed = {.n = call->n,
                                  .x = a[X].on_device,
                                  .dy = a[DY].on_device,
                                  .w = a[W].on_device,
                                  .bias = a[BIAS].on_device,
                                  .packed = call->packed,
                                  .y = a[Y].on_device,
                                  .dx = a[DX].on_device,
                                  .dw = a[DW].on_device,
                                  .dbias = a[DBIAS].on_device};
        conv_run(plan, &placed, a[WORKSPACE].on_device);
        status = gpu_finish(g, error);
    }
    for (int i = 0; i < ARRAYS; i++)
        status = unstage(g, &a[i], status, error);
    return status;
}

pleat_status conv_pack_staged(const conv_plan *plan, const float *w, float *packed,
                              pleat_error *error)
{
    gpu *g = plan->task.device.gpu;
    staged_array filters = {"w", w, geometry_w_size(&plan->task.geometry), READ, NULL};
    pleat_status status = stage(g, &filters, error);
    if (status == PLEAT_OK) {
        plan->variant.algorithm->pack(plan, filters.on_device, packed, NULL);
        status = gpu_finish(g, error);
    }
    return unstage(g, &filters, status, error);
}
