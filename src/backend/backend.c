#include "backend/backend.h"

extern const backend cpu_backend, gpu_backend;

const backend *const backends[BACKEND_COUNT] = {
    [BACKEND_CPU] = &cpu_backend, [BACKEND_GPU] = &gpu_backend};

pleat_status device_mirror_on_host(const compute_device *d, float *array, int64_t floats,
                                   const char *what, float **staged, pleat_error *error)
{
    if (!device_traits(d)->uses_host_memory)
        return backends[d->kind]->alloc_pinned(d, floats, what, staged, error);
    *staged = array;
    return PLEAT_OK;
}

pleat_status device_mirror_of_host(const compute_device *d, float *host, int64_t floats,
                                   const char *what, float **made, pleat_error *error)
{
    if (device_traits(d)->uses_host_memory) {
        *made = host;
        return PLEAT_OK;
    }
    TRY(device_alloc(d, floats, what, made, error));
    return device_upload(d, *made, host, floats, error);
}

void device_free_mirror(const compute_device *d, float *mirror)
{
    if (!device_traits(d)->uses_host_memory)
        device_free(d, mirror);
}

pleat_status device_finish(const compute_device *d, pleat_error *error)
{
    return device_traits(d)->queues_work ? backends[d->kind]->finish(d, error) : PLEAT_OK;
}

pleat_status device_wait(const compute_device *d, const device_event *event, pleat_error *error)
{
    return device_traits(d)->queues_work ? backends[d->kind]->wait(d, event, error) : PLEAT_OK;
}

bool device_has_reached(const compute_device *d, const device_event *event)
{
    return !device_traits(d)->queues_work || backends[d->kind]->has_reached(d, event);
}

void device_free_event(const compute_device *d, device_event *event)
{
    if (device_traits(d)->queues_work)
        backends[d->kind]->free_event(d, event);
}
