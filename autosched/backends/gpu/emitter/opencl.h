#pragma OPENCL FP_CONTRACT OFF
#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define FUNCTION static inline
#define TABLE __constant
#define BUFFER(T, name) __global T *restrict name##_base, long name##_start
#define POINTER(T, name, offset) __global T *const name = name##_base + (name##_start + (offset)) / sizeof(T)
#define SHARED(T, name, count) __local T name[count] __attribute__((aligned(16)))
#define GLOBAL __global
#define LOCAL __local
#define BLOCK get_group_id(0)
#define THREAD get_local_id(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define ZERO(T) (T)(0)
#define VECTOR(T) (T)
#define TYPES(T, scalar) typedef scalar T; typedef scalar##2 T##x2; typedef scalar##4 T##x4; typedef scalar##8 T##x8;
TYPES(i8, char) TYPES(i16, short) TYPES(i32, int) TYPES(i64, long) TYPES(f32, float)
TYPES(u8, uchar) TYPES(u16, ushort) TYPES(u32, uint) TYPES(u64, ulong)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
TYPES(f64, double)
#endif

FUNCTION u32 bits_of(f32 x) { return as_uint(x); }
FUNCTION f32 float_of(u32 x) { return as_float(x); }
FUNCTION f32 from_float16(u16 x) { return vload_half(0, (const half *)&x); }
FUNCTION u16 to_float16(f32 x) { u16 y; vstore_half_rte(x, 0, (half *)&y); return y; }
