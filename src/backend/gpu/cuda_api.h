/* The part of CUDA's driver API and of NVRTC that pleat calls, so that a build needs no toolkit.
 * tests/backend/gpu_declarations.c compares every line with cuda.h and nvrtc.h. */
#pragma once

#include <stddef.h>

#include "backend/gpu/library.h"

typedef struct CUctx_st *cuda_context;
typedef struct CUstream_st *cuda_stream;
typedef struct CUevent_st *cuda_event;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;
typedef struct _nvrtcProgram *nvrtc_program; /* NOLINT(bugprone-reserved-identifier) */
typedef unsigned long long cuda_address;

#define CUDA_CONSTANTS(C)                               \
    C(CUDA_ERROR_OUT_OF_MEMORY, 2)                      \
    C(CUDA_ERROR_STUB_LIBRARY, 34)                      \
    C(CUDA_ERROR_NO_DEVICE, 100)                        \
    C(CUDA_ERROR_NOT_READY, 600)                        \
    C(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)     \
    C(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    C(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    C(CU_STREAM_NON_BLOCKING, 1)                        \
    C(CU_EVENT_DISABLE_TIMING, 2)

#define CUDA_FUNCTIONS(F)                                                                   \
    F(unsigned, cuInit, (unsigned))                                                         \
    F(unsigned, cuDriverGetVersion, (int *))                                                \
    F(unsigned, cuGetErrorString, (unsigned, const char **))                                \
    F(unsigned, cuDeviceGetCount, (int *))                                                  \
    F(unsigned, cuDeviceGet, (int *, int))                                                  \
    F(unsigned, cuDeviceGetName, (char *, int, int))                                        \
    F(unsigned, cuDeviceGetAttribute, (int *, unsigned, int))                               \
    F(unsigned, cuDeviceTotalMem_v2, (size_t *, int))                                       \
    F(unsigned, cuDevicePrimaryCtxRetain, (cuda_context *, int))                            \
    F(unsigned, cuDevicePrimaryCtxRelease_v2, (int))                                        \
    F(unsigned, cuCtxPushCurrent_v2, (cuda_context))                                        \
    F(unsigned, cuCtxPopCurrent_v2, (cuda_context *))                                       \
    F(unsigned, cuStreamCreate, (cuda_stream *, unsigned))                                  \
    F(unsigned, cuStreamDestroy_v2, (cuda_stream))                                          \
    F(unsigned, cuStreamWaitEvent, (cuda_stream, cuda_event, unsigned))                     \
    F(unsigned, cuEventCreate, (cuda_event *, unsigned))                                    \
    F(unsigned, cuEventRecord, (cuda_event, cuda_stream))                                   \
    F(unsigned, cuEventQuery, (cuda_event))                                                 \
    F(unsigned, cuEventSynchronize, (cuda_event))                                           \
    F(unsigned, cuEventDestroy_v2, (cuda_event))                                            \
    F(unsigned, cuMemAlloc_v2, (cuda_address *, size_t))                                    \
    F(unsigned, cuMemFree_v2, (cuda_address))                                               \
    F(unsigned, cuMemHostAlloc, (void **, size_t, unsigned))                                \
    F(unsigned, cuMemFreeHost, (void *))                                                    \
    F(unsigned, cuMemcpyHtoDAsync_v2, (cuda_address, const void *, size_t, cuda_stream))    \
    F(unsigned, cuMemcpyDtoHAsync_v2, (void *, cuda_address, size_t, cuda_stream))          \
    F(unsigned, cuModuleLoadData, (cuda_module *, const void *))                            \
    F(unsigned, cuModuleGetFunction, (cuda_function *, cuda_module, const char *))          \
    F(unsigned, cuModuleUnload, (cuda_module))                                              \
    F(unsigned, cuLaunchKernel,                                                             \
      (cuda_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
       cuda_stream, void **, void **))

#define NVRTC_FUNCTIONS(F)                                                      \
    F(unsigned, nvrtcVersion, (int *, int *))                                   \
    F(const char *, nvrtcGetErrorString, (unsigned))                            \
    F(unsigned, nvrtcGetNumSupportedArchs, (int *))                             \
    F(unsigned, nvrtcGetSupportedArchs, (int *))                                \
    F(unsigned, nvrtcCreateProgram,                                             \
      (nvrtc_program *, const char *, const char *, int, const char *const *,   \
       const char *const *))                                                    \
    F(unsigned, nvrtcCompileProgram, (nvrtc_program, int, const char *const *)) \
    F(unsigned, nvrtcGetProgramLogSize, (nvrtc_program, size_t *))              \
    F(unsigned, nvrtcGetProgramLog, (nvrtc_program, char *))                    \
    F(unsigned, nvrtcGetCUBINSize, (nvrtc_program, size_t *))                   \
    F(unsigned, nvrtcGetCUBIN, (nvrtc_program, char *))                         \
    F(unsigned, nvrtcGetPTXSize, (nvrtc_program, size_t *))                     \
    F(unsigned, nvrtcGetPTX, (nvrtc_program, char *))                           \
    F(unsigned, nvrtcDestroyProgram, (nvrtc_program *))

enum { CUDA_CONSTANTS(LIBRARY_CONSTANT) };

typedef struct {
    CUDA_FUNCTIONS(LIBRARY_POINTER)
} cuda_api;

typedef struct {
    NVRTC_FUNCTIONS(LIBRARY_POINTER)
} nvrtc_api;
