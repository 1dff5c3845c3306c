/* What a processor says of itself. `target/cpuid.py` knows the meaning of the bits. */
#pragma once
#include <stdint.h>

#if ON_ARM && defined(__linux__)
unsigned long getauxval(unsigned long); /* The linker comes without Android's headers. */
#elif ON_ARM && defined(__FreeBSD__)
#include <sys/auxv.h>
#endif

/* On x86, the four registers of a leaf, and the register states that the system saves.
 * On ARM, first that entry of the auxiliary vector. */
static inline void identify(uint32_t leaf, uint32_t subleaf, uint32_t answer[5]) {
    for (int n = 0; n < 5; n++) answer[n] = 0;
#if !ON_ARM
    uint32_t a, b, c, d;
    __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(1), "c"(0));
    if (c >> 27 & 1) __asm__ volatile("xgetbv" : "=a"(answer[4]), "=d"(d) : "c"(0));
    __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf & 0x80000000), "c"(0));
    if (leaf <= a)
        __asm__("cpuid" : "=a"(answer[0]), "=b"(answer[1]), "=c"(answer[2]), "=d"(answer[3]) : "a"(leaf), "c"(subleaf));
#elif defined(__linux__)
    answer[0] = getauxval(leaf);
#elif defined(__FreeBSD__)
    unsigned long bits = 0;
    elf_aux_info(leaf == 16 ? AT_HWCAP : AT_HWCAP2, &bits, sizeof bits), answer[0] = bits;
#elif defined(__APPLE__)
    /* Each of Apple's has LSE and the dot products, and none has SVE. */
    int sysctlbyname(const char *, void *, unsigned long *, void *, unsigned long), has_i8mm = 0;
    unsigned long size = sizeof has_i8mm;
    sysctlbyname("hw.optional.arm.FEAT_I8MM", &has_i8mm, &size, 0, 0);
    answer[0] = leaf == 16 ? 1 << 8 | 1 << 20 : has_i8mm << 13;
#endif
}
