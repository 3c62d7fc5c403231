/* Compiles the vector kernels for each path that this platform has: a portable one, and AVX2 or
 * NEON. Only the AVX2 kernels use those instructions, so one binary runs on any x86-64. */
#ifndef SATCORE_VECTOR_PATHS_H
#define SATCORE_VECTOR_PATHS_H

#include <math.h>

#include "satcore/inlining.h"
#include "satcore/vectors.h"

#define SAT_PORTABLE 1
#define SAT_AVX2 2
#define SAT_NEON 3

#ifdef _MSC_VER
#include <intrin.h>
static inline int sat_lowest_bit(unsigned bits) {
    unsigned long place;
    _BitScanForward(&place, bits);
    return (int)place;
}
#else
#define sat_lowest_bit __builtin_ctz
#endif

#define SAT_PATH SAT_PORTABLE
#define SAT(name) sat_portable_##name
#define V sat_portable_lanes
#define SAT_LANE SAT_HOT
#define SAT_LOOP static
#include "satcore/vector_loops.h"

#if defined(__x86_64__) || defined(_M_X64)

#include <immintrin.h>
#ifdef _MSC_VER
#define SAT_TARGET
static int sat_has_fast_path(void) {
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    return (basic[2] >> 27 & 3) == 3 && (_xgetbv(0) & 6) == 6 && extended[1] >> 5 & 1;
}
#else
#include <cpuid.h>
#define SAT_TARGET __attribute__((target("avx2")))
/* The processor must have AVX2, and the system must save its registers. */
static int sat_has_fast_path(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c >> 27 & 3) != 3) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && b >> 5 & 1;
}
#endif
#define SAT_FAST_NAME "avx2"
#define SAT_PATH SAT_AVX2
#define SAT(name) sat_fast_##name
#define V sat_fast_lanes
#define SAT_LANE SAT_HOT SAT_TARGET
#define SAT_LOOP static SAT_TARGET
#include "satcore/vector_loops.h"

#elif defined(__aarch64__) || defined(_M_ARM64)

#include <arm_neon.h>
#define sat_has_fast_path() 1
#define SAT_FAST_NAME "neon"
#define SAT_PATH SAT_NEON
#define SAT(name) sat_fast_##name
#define V sat_fast_lanes
#define SAT_LANE SAT_HOT
#define SAT_LOOP static
#include "satcore/vector_loops.h"

#else

#define sat_has_fast_path() 0
#define SAT_FAST_NAME "portable"
#define sat_fast_vectors sat_portable_vectors

#endif
#endif
