/* What the kernels' common dialect means in CUDA C. */
typedef long long int64_t;
typedef unsigned long long uint64_t;

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
/* Caps the registers, so that `groups` fit in one multiprocessor. */
#define DENSE_KERNEL(threads, groups) extern "C" __global__ void __launch_bounds__(threads, groups)
#define DEVICE __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__ __align__(16)
#define RESTRICT __restrict__
#define BARRIER() __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP_X ((int)blockIdx.x + origin.x)
#define GROUP_Y ((int)blockIdx.y + origin.y)
#define GROUP_Z ((int)blockIdx.z + origin.z)
#define INFINITY __int_as_float(0x7f800000)
#define mul_hi __umulhi
#define as_uint __float_as_uint
#define as_float __uint_as_float

DEVICE float shuffle_xor(float value, int mask, float *exchange)
{
    return __shfl_xor_sync(0xffffffffU, value, mask);
}
