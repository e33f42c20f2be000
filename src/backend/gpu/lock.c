/* Taking turns at a device, and keeping its first failure. */
#include "backend/gpu/internal.h"

bool gpu_enter(gpu *g)
{
    pthread_mutex_lock(&g->lock);
    if (g->driver->enter)
        g->driver->enter(g->session);
    return g->failure.status == PLEAT_OK;
}

pleat_status gpu_leave(gpu *g, pleat_error *error)
{
    const pleat_status status = g->failure.status;
    if (status != PLEAT_OK && error)
        *error = g->failure;
    if (g->driver->leave)
        g->driver->leave(g->session);
    pthread_mutex_unlock(&g->lock);
    return status;
}

bool gpu_check(gpu *g, pleat_status status)
{
    if (status == PLEAT_OK)
        return true;
    error_prefix(&g->failure, "device %s", g->name);
    g->failure.status = PLEAT_ERROR_DEVICE;
    return false;
}
