/* The GPU's row of the back-end table. Its tensors are floats, in NHWC or NCHW. */
#include <stdio.h>

#include "backend/backend.h"
#include "backend/gpu/arrays.h"
#include "backend/gpu/update.h"

static device_identity identify(const compute_device *d)
{
    device_identity identity = {.isa = d->gpu->driver->name};
    snprintf(identity.model, sizeof identity.model, "%s", d->gpu->facts.name);
    return identity;
}

static machine_name machine(const compute_device *d, value_type arithmetic)
{
    machine_name name;
    snprintf(name.chars, sizeof name.chars, "%s, %.60s", d->gpu->driver->name, d->gpu->facts.name);
    return name;
}

static pleat_status alloc(const compute_device *d, int64_t floats, const char *what, float **made,
                          pleat_error *error)
{
    return gpu_alloc(d->gpu, floats, what, made, error);
}

static pleat_status alloc_pinned(const compute_device *d, int64_t floats, const char *what,
                                 float **made, pleat_error *error)
{
    return gpu_alloc_pinned(d->gpu, floats, what, made, error);
}

static void release(const compute_device *d, float *memory)
{
    gpu_free(d->gpu, memory);
}

static pleat_status upload(const compute_device *d, float *to, const void *host, int64_t floats,
                           pleat_error *error)
{
    return gpu_upload(d->gpu, to, host, floats, error);
}

static pleat_status download(const compute_device *d, void *host, const float *from, int64_t floats,
                             pleat_error *error)
{
    return gpu_download(d->gpu, host, from, floats, error);
}

static void send_staged(const compute_device *d, float *to, const float *staged, int64_t floats,
                        send_order order)
{
    gpu_send(d->gpu, to, staged, floats, order);
}

static void fetch(const compute_device *d, float *staged, const float *from, int64_t floats,
                  device_event *arrival)
{
    gpu_fetch(d->gpu, staged, from, floats, arrival);
}

static pleat_status finish(const compute_device *d, pleat_error *error)
{
    return gpu_finish(d->gpu, error);
}

static pleat_status wait_for(const compute_device *d, const device_event *event, pleat_error *error)
{
    return gpu_wait(d->gpu, event, error);
}

static bool has_reached(const compute_device *d, const device_event *event)
{
    return gpu_has_reached(d->gpu, event);
}

static void free_event(const compute_device *d, device_event *event)
{
    gpu_event_free(d->gpu, event);
}

static void fill(const compute_device *d, float *to, float value, int64_t count)
{
    gpu_fill(d->gpu, to, value, count);
}

static void copy(const compute_device *d, value_type type, const float *from, float *to,
                 int64_t count)
{
    gpu_copy(d->gpu, from, to, count);
}

static void add(const compute_device *d, value_type type, const float *a, const float *b,
                float *sum, int64_t count, activation then)
{
    gpu_activate(d->gpu, then, NO_SETTINGS, a, b, sum, count);
}

static void activate(const compute_device *d, value_type type, activation kind,
                     activation_settings s, const float *x, float *y, int64_t count)
{
    gpu_activate(d->gpu, kind, s, x, NULL, y, count);
}

static void activate_backward(const compute_device *d, value_type type, activation kind,
                              activation_settings s, const float *at, const float *dy, float *dx,
                              int64_t count)
{
    gpu_activate_backward(d->gpu, kind, s, at, dy, dx, count);
}

static void from_nchw(const compute_device *d, tensor_layout layout, int64_t n, tensor_shape shape,
                      const float *nchw, float *to)
{
    if (layout == LAYOUT_NCHW)
        gpu_copy(d->gpu, nchw, to, n * shape_values(shape));
    else
        gpu_from_nchw(d->gpu, n, shape, nchw, to);
}

static void to_nchw(const compute_device *d, tensor_layout layout, int64_t n, tensor_shape shape,
                    const float *from, float *nchw)
{
    if (layout == LAYOUT_NCHW)
        gpu_copy(d->gpu, from, nchw, n * shape_values(shape));
    else
        gpu_to_nchw(d->gpu, n, shape, from, nchw);
}

static void update(const compute_device *d, const weight_update *u)
{
    gpu_update(d->gpu, u);
}

const backend gpu_backend = {
    .traits = {.max_tensor_values = GPU_MAX_FLOATS,
               .queues_work = true,
               .compiles_on_first_use = true,
               .convolves_nchw = true},
    .identify = identify,
    .machine = machine,
    .alloc = alloc,
    .alloc_pinned = alloc_pinned,
    .release = release,
    .upload = upload,
    .download = download,
    .send = send_staged,
    .fetch = fetch,
    .finish = finish,
    .wait = wait_for,
    .has_reached = has_reached,
    .free_event = free_event,
    .fill = fill,
    .copy = copy,
    .add = add,
    .activate = activate,
    .activate_backward = activate_backward,
    .from_nchw = from_nchw,
    .to_nchw = to_nchw,
    .update = update,
};
