/* The part of OpenCL 1.2 that pleat calls, so that a build needs no headers.
 * tests/backend/gpu_declarations.c compares every line with CL/cl.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "backend/gpu/library.h"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
typedef struct _cl_platform_id *opencl_platform;
typedef struct _cl_device_id *opencl_device;
typedef struct _cl_context *opencl_context;
typedef struct _cl_command_queue *opencl_queue;
typedef struct _cl_mem *opencl_buffer;
typedef struct _cl_program *opencl_program;
typedef struct _cl_kernel *opencl_kernel;
typedef struct _cl_event *opencl_event;
/* NOLINTEND(bugprone-reserved-identifier) */

#define OPENCL_CONSTANTS(C)                  \
    C(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)  \
    C(CL_OUT_OF_RESOURCES, -5)               \
    C(CL_OUT_OF_HOST_MEMORY, -6)             \
    C(CL_DEVICE_TYPE_CPU, 2)                 \
    C(CL_DEVICE_TYPE_GPU, 4)                 \
    C(CL_DEVICE_TYPE_ACCELERATOR, 8)         \
    C(CL_DEVICE_TYPE, 0x1000)                \
    C(CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)   \
    C(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
    C(CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)  \
    C(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)     \
    C(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)      \
    C(CL_DEVICE_NAME, 0x102B)                \
    C(CL_DRIVER_VERSION, 0x102D)             \
    C(CL_DEVICE_VERSION, 0x102F)             \
    C(CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032)    \
    C(CL_MEM_READ_WRITE, 1)                  \
    C(CL_MEM_ALLOC_HOST_PTR, 16)             \
    C(CL_MAP_READ, 1)                        \
    C(CL_MAP_WRITE, 2)                       \
    C(CL_PROGRAM_BINARY_SIZES, 0x1165)       \
    C(CL_PROGRAM_BINARIES, 0x1166)           \
    C(CL_PROGRAM_BUILD_LOG, 0x1183)          \
    C(CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)

/* The events that a command waits for, and its own. */
#define OPENCL_EVENTS uint32_t, const opencl_event *, opencl_event *

#define OPENCL_FUNCTIONS(F)                                                                     \
    F(int, clGetPlatformIDs, (uint32_t, opencl_platform *, uint32_t *))                         \
    F(int, clGetDeviceIDs, (opencl_platform, uint64_t, uint32_t, opencl_device *, uint32_t *))  \
    F(int, clGetDeviceInfo, (opencl_device, uint32_t, size_t, void *, size_t *))                \
    F(opencl_context, clCreateContext,                                                          \
      (const intptr_t *, uint32_t, const opencl_device *,                                       \
       void (*)(const char *, const void *, size_t, void *), void *, int *))                    \
    F(int, clReleaseContext, (opencl_context))                                                  \
    F(opencl_queue, clCreateCommandQueue, (opencl_context, opencl_device, uint64_t, int *))     \
    F(int, clReleaseCommandQueue, (opencl_queue))                                               \
    F(int, clFlush, (opencl_queue))                                                             \
    F(int, clFinish, (opencl_queue))                                                            \
    F(opencl_buffer, clCreateBuffer, (opencl_context, uint64_t, size_t, void *, int *))         \
    F(int, clReleaseMemObject, (opencl_buffer))                                                 \
    F(void *, clEnqueueMapBuffer,                                                               \
      (opencl_queue, opencl_buffer, uint32_t, uint64_t, size_t, size_t, OPENCL_EVENTS, int *))  \
    F(int, clEnqueueUnmapMemObject, (opencl_queue, opencl_buffer, void *, OPENCL_EVENTS))       \
    F(int, clEnqueueWriteBuffer,                                                                \
      (opencl_queue, opencl_buffer, uint32_t, size_t, size_t, const void *, OPENCL_EVENTS))     \
    F(int, clEnqueueReadBuffer,                                                                 \
      (opencl_queue, opencl_buffer, uint32_t, size_t, size_t, void *, OPENCL_EVENTS))           \
    F(opencl_program, clCreateProgramWithSource,                                                \
      (opencl_context, uint32_t, const char **, const size_t *, int *))                         \
    F(opencl_program, clCreateProgramWithBinary,                                                \
      (opencl_context, uint32_t, const opencl_device *, const size_t *, const unsigned char **, \
       int *, int *))                                                                           \
    F(int, clBuildProgram,                                                                      \
      (opencl_program, uint32_t, const opencl_device *, const char *,                           \
       void (*)(opencl_program, void *), void *))                                               \
    F(int, clGetProgramInfo, (opencl_program, uint32_t, size_t, void *, size_t *))              \
    F(int, clGetProgramBuildInfo,                                                               \
      (opencl_program, opencl_device, uint32_t, size_t, void *, size_t *))                      \
    F(int, clReleaseProgram, (opencl_program))                                                  \
    F(opencl_kernel, clCreateKernel, (opencl_program, const char *, int *))                     \
    F(int, clSetKernelArg, (opencl_kernel, uint32_t, size_t, const void *))                     \
    F(int, clReleaseKernel, (opencl_kernel))                                                    \
    F(int, clEnqueueNDRangeKernel,                                                              \
      (opencl_queue, opencl_kernel, uint32_t, const size_t *, const size_t *, const size_t *,   \
       OPENCL_EVENTS))                                                                          \
    F(int, clEnqueueMarkerWithWaitList, (opencl_queue, OPENCL_EVENTS))                          \
    F(int, clEnqueueBarrierWithWaitList, (opencl_queue, OPENCL_EVENTS))                         \
    F(int, clWaitForEvents, (uint32_t, const opencl_event *))                                   \
    F(int, clGetEventInfo, (opencl_event, uint32_t, size_t, void *, size_t *))                  \
    F(int, clReleaseEvent, (opencl_event))

enum { OPENCL_CONSTANTS(LIBRARY_CONSTANT) };

typedef struct {
    OPENCL_FUNCTIONS(LIBRARY_POINTER)
} opencl_api;
