#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)
#define FUNCTION static __device__ __forceinline__
#define TABLE static __device__ const
#define BUFFER(T, name) T *__restrict__ name##_base
#define POINTER(T, name, offset) T *const name = (T *)((const char *)name##_base + (offset))
#define SHARED(T, name, count) __shared__ __align__(16) T name[count]
#define GLOBAL
#define LOCAL
#define BLOCK blockIdx.x
#define THREAD threadIdx.x
#define BARRIER() __syncthreads()
#define ZERO(T) T()
#define VECTOR(T) vector_of<T>
#define TYPES(T, scalar)                                          \
  typedef scalar T;                                               \
  struct __align__(2 * sizeof(T)) T##x2 { T s0, s1; };            \
  struct __align__(4 * sizeof(T)) T##x4 { T s0, s1, s2, s3; };    \
  struct __align__(8 * sizeof(T)) T##x8 { T s0, s1, s2, s3, s4, s5, s6, s7; };
TYPES(i8, signed char) TYPES(i16, short) TYPES(i32, int) TYPES(i64, long long) TYPES(f32, float) TYPES(f64, double)
TYPES(u8, unsigned char) TYPES(u16, unsigned short) TYPES(u32, unsigned) TYPES(u64, unsigned long long)

template <class V, class... T> FUNCTION V vector_of(T... lanes) { return V{lanes...}; }
template <class T> FUNCTION T shuffle(T x, int distance) { return (T)__shfl_xor_sync(0xffffffffu, x, distance); }
FUNCTION u32 bits_of(f32 x) { return __float_as_uint(x); }
FUNCTION f32 float_of(u32 x) { return __uint_as_float(x); }

#ifdef __CUDA_ARCH__
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
FUNCTION f32 from_float16(u16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
FUNCTION u16 to_float16(f32 x) { u16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
#define MMA(name, T, kind, instruction)                                                            \
  FUNCTION void name(T &c0, T &c1, T &c2, T &c3, i32 a0, i32 a1, i32 a2, i32 a3, i32 b0, i32 b1) { \
    asm volatile(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
                 : "+" kind(c0), "+" kind(c1), "+" kind(c2), "+" kind(c3)                          \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));                          \
  }
#endif
