/* What an x86 processor says of itself. `target/cpuid.py` knows the meaning of the bits. */
#pragma once
#include <stdint.h>

/* The four registers of a leaf, and the register states that the system saves. All are zero on other processors. */
static inline void identify(uint32_t leaf, uint32_t subleaf, uint32_t answer[5]) {
    for (int n = 0; n < 5; n++) answer[n] = 0;
#if !ON_ARM
    uint32_t a, b, c, d;
    __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(1), "c"(0));
    if (c >> 27 & 1) __asm__ volatile("xgetbv" : "=a"(answer[4]), "=d"(d) : "c"(0));
    __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf & 0x80000000), "c"(0));
    if (leaf <= a)
        __asm__("cpuid" : "=a"(answer[0]), "=b"(answer[1]), "=c"(answer[2]), "=d"(answer[3]) : "a"(leaf), "c"(subleaf));
#endif
}
