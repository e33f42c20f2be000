/* Compiling CUDA C at run time. It needs no device and no driver. */
#pragma once

#include "backend/gpu/cuda_api.h"
#include "backend/gpu/driver.h"

typedef struct {
    nvrtc_api api;
    int major, minor;
} nvrtc;

/* The library that PLEAT_NVRTC names, or the newest that a driver of CUDA `driver_major` takes. */
pleat_status nvrtc_load(int driver_major, nvrtc *compiler, pleat_error *error);

/* Machine code for `arch`, as 90 for sm_90; or PTX, which the driver finishes, if the compiler is
 * older than the device. `log` is optional, and gets the compiler's report; free it. */
pleat_status nvrtc_compile(const nvrtc *compiler, int arch, const char *source,
                           kernel_binary *binary, char **log, pleat_error *error);
