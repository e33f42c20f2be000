/* What the kernels' common dialect means in OpenCL C 1.2. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define int64_t long
#define uint64_t ulong

#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define DENSE_KERNEL(threads, groups) KERNEL(threads)
#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local __attribute__((aligned(16)))
#define RESTRICT restrict
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP_X ((int)get_group_id(0) + origin.x)
#define GROUP_Y ((int)get_group_id(1) + origin.y)
#define GROUP_Z ((int)get_group_id(2) + origin.z)
#define expf exp
#define logf log
#define sqrtf sqrt
#define tanhf tanh

/* `exchange` has a float for each thread. Every thread of the group must make the call. */
DEVICE float shuffle_xor(float value, int mask, LOCAL float *exchange)
{
    exchange[THREAD] = value;
    BARRIER();
    value = exchange[THREAD ^ mask];
    BARRIER();
    return value;
}
