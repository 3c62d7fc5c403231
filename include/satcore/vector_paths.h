/* Compiles the vector kernels for each path that this platform has: a portable one, and AVX2 and
 * AVX-512, or NEON. Only a path's own kernels use its instructions, so one binary runs on any x86-64. */
#ifndef SATCORE_VECTOR_PATHS_H
#define SATCORE_VECTOR_PATHS_H

#include <math.h>
#include <string.h>

#include "satcore/inlining.h"
#include "satcore/vectors.h"

#define SAT_PORTABLE 1
#define SAT_AVX2 2
#define SAT_AVX512 3
#define SAT_NEON 4

#ifdef _MSC_VER
#include <intrin.h>
static inline int sat_lowest_bit(uint64_t bits) {
    unsigned long place;
    _BitScanForward64(&place, bits);
    return (int)place;
}
#else
#define sat_lowest_bit __builtin_ctzll
#endif

/* `sat_paths` lists the paths from the slowest, and this processor can run the first
 * `sat_usable_paths()` of them. */
typedef struct {
    const char *name;
    const sat_vectors *vectors;
} sat_path;

#define V SAT(four_lanes)
#define W SAT(lanes)

#define SAT_PATH SAT_PORTABLE
#define SAT(name) sat_portable_##name
#define SAT_LANE SAT_HOT
#define SAT_LOOP static
#include "satcore/vector_loops.h"

#if defined(__x86_64__) || defined(_M_X64)

#include <immintrin.h>
#ifdef _MSC_VER
#define SAT_TARGET(instructions)
#define sat_identify(words, leaf) __cpuidex((int *)words, leaf, 0)
#define sat_saved_registers() _xgetbv(0)
#else
#include <cpuid.h>
#define SAT_TARGET(instructions) __attribute__((target(instructions)))
#define sat_identify(words, leaf) __get_cpuid_count(leaf, 0, words, words + 1, words + 2, words + 3)
static unsigned sat_saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

/* The processor must have a path's instructions, and the system must save its registers. */
static int sat_usable_paths(void) {
    unsigned basic[4] = {0}, extended[4] = {0};
    sat_identify(basic, 1), sat_identify(extended, 7);
    if ((basic[2] >> 27 & 3) != 3 || (sat_saved_registers() & 6) != 6 || !(extended[1] >> 5 & 1)) return 1;
    return (sat_saved_registers() & 0xe0) == 0xe0 && extended[1] >> 16 & 1 ? 3 : 2;
}

#define SAT_PATH SAT_AVX2
#define SAT(name) sat_avx2_##name
#define SAT_LANE SAT_HOT SAT_TARGET("avx2")
#define SAT_LOOP static SAT_TARGET("avx2")
#include "satcore/vector_loops.h"

/* Clang 18 to 21 have the 512-bit registers as a feature of their own. */
#if defined(__clang__) && !defined(__apple_build_version__) && __clang_major__ >= 18 && __clang_major__ <= 21
#define SAT_WIDEST "avx512f,evex512"
#else
#define SAT_WIDEST "avx512f"
#endif
#define SAT_PATH SAT_AVX512
#define SAT(name) sat_avx512_##name
#define SAT_LANE SAT_HOT SAT_TARGET(SAT_WIDEST)
#define SAT_LOOP static SAT_TARGET(SAT_WIDEST)
#include "satcore/vector_loops.h"

static const sat_path sat_paths[] = {
    {"portable", &sat_portable_vectors}, {"avx2", &sat_avx2_vectors}, {"avx512", &sat_avx512_vectors},
};

#elif defined(__aarch64__) || defined(_M_ARM64)

#include <arm_neon.h>
#define SAT_PATH SAT_NEON
#define SAT(name) sat_neon_##name
#define SAT_LANE SAT_HOT
#define SAT_LOOP static
#include "satcore/vector_loops.h"

#define sat_usable_paths() 2
static const sat_path sat_paths[] = {{"portable", &sat_portable_vectors}, {"neon", &sat_neon_vectors}};

#else

#define sat_usable_paths() 1
static const sat_path sat_paths[] = {{"portable", &sat_portable_vectors}};

#endif

#undef V
#undef W
#endif
