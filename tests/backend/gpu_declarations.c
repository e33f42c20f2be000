/* Compiles only if pleat's own declarations of the drivers agree with the vendors' headers. */
#include <stdio.h>

#include "backend/gpu/cuda_api.h"
#include "backend/gpu/opencl_api.h"

#define SAME_TYPE(result, name, parameters)                                           \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), \
                   #name); /* NOLINT */
#define SAME_VALUE(name, value) _Static_assert((long)(name) == (value), #name);

#ifdef WITH_CUDA_HEADERS
#include <cuda.h>
#include <nvrtc.h>

CUDA_FUNCTIONS(SAME_TYPE)
CUDA_CONSTANTS(SAME_VALUE)
NVRTC_FUNCTIONS(SAME_TYPE)
_Static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0, "success is 0");
#endif

#ifdef WITH_OPENCL_HEADERS
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

OPENCL_FUNCTIONS(SAME_TYPE)
OPENCL_CONSTANTS(SAME_VALUE)
#endif

int main(void)
{
#ifdef WITH_OPENCL_HEADERS
    puts("the declarations agree with CL/cl.h");
#endif
#ifdef WITH_CUDA_HEADERS
    printf("the declarations agree with cuda.h and nvrtc.h of CUDA %d\n", CUDA_VERSION);
    return 0;
#else
    puts("skipped: the CUDA toolkit is not installed");
    return 77;
#endif
}
