// What CUDA text needs in order to compile for the CPU. The threads are fibres of driver.cpp.
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))
#define INFINITY __builtin_huge_valf()
#define NAN __builtin_nanf("")

struct Number { unsigned x; };
extern "C" {
extern Number threadIdx, blockIdx;
void __syncthreads();
// Waits for the warp, and gives all its lanes' 8 words.
const unsigned (*exchange(const unsigned *words))[8];
}

#define ONE(name) inline float name(float x) { return __builtin_##name##f(x); } inline double name(double x) { return __builtin_##name(x); }
#define TWO(name) inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
               inline double name(double x, double y) { return __builtin_##name(x, y); }
ONE(exp) ONE(log) ONE(sqrt) ONE(tanh) ONE(erf) ONE(sin) ONE(cos) ONE(floor) ONE(ceil) ONE(rint) ONE(trunc) ONE(fabs)
TWO(pow) TWO(fmod)
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float from_float16(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
inline unsigned short to_float16(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }

template <class T> T __shfl_xor_sync(unsigned, T x, int distance) {
  unsigned words[8] = {};
  __builtin_memcpy(words, &x, sizeof x);
  __builtin_memcpy(&x, exchange(words)[threadIdx.x % 32 ^ distance], sizeof x);
  return x;
}

inline double element(unsigned word, int n, const char *type) {
  if (type[0] == 'f') return from_float16(word >> 16 * n);
  if (type[0] == 'b') return __uint_as_float(word >> 16 * n << 16);
  return type[0] == 'u' ? (int)(unsigned char)(word >> 8 * n) : (int)(signed char)(word >> 8 * n);
}

// The fragments lie as the PTX manual says of mma.m16n8k16 for half floats, and of mma.m16n8k32 for bytes.
template <class T> void multiply(const char *instruction, T *const *sums, const unsigned *words) {
  const char *a = __builtin_strchr(__builtin_strstr(instruction, ".col.") + 5, '.') + 1, *b = __builtin_strchr(a, '.') + 1;
  const int terms = a[1] == '8' ? 4 : 2, group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4;
  const auto lanes = exchange(words);
  for (int n = 0; n < 4; ++n) {
    double sum = 0;
    for (int word = 0; word < 8; ++word) {
      const unsigned left = lanes[group * 4 + word % 4][n / 2 + word / 4 * 2];
      const unsigned right = lanes[(pair * 2 + n % 2) * 4 + word % 4][4 + word / 4];
      for (int term = 0; term < terms; ++term) sum += element(left, term, a) * element(right, term, b);
    }
    *sums[n] = terms == 4 ? (T)(int)((unsigned)*sums[n] + (unsigned)(int)sum) : (T)(*sums[n] + sum);
  }
}
#define MMA(name, T, kind, instruction)                                                                     \
  static void name(T &c0, T &c1, T &c2, T &c3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {            \
    T *const sums[] = {&c0, &c1, &c2, &c3};                                                                 \
    const u32 words[8] = {a0, a1, a2, a3, b0, b1};                                                          \
    multiply(instruction, sums, words);                                                                     \
  }

template <class... T> struct Entry {
  static constexpr int count = sizeof...(T);
  template <int... n> static void call(void (*kernel)(T...), const long *values) {
    if constexpr (sizeof...(n) == count) kernel((T)values[n]...);
    else call<n..., sizeof...(n)>(kernel, values);
  }
};
template <class... T> Entry<T...> entry_of(void (*)(T...));
// Without values, it only gives the number of the kernel's parameters.
#define ENTRY(kernel)                                                  \
  extern "C" int enter_##kernel(const long *values) {                  \
    if (values) decltype(entry_of(kernel))::call(kernel, values);      \
    return decltype(entry_of(kernel))::count;                          \
  }
