/* Four doubles as one value, for the path that vectors.h has chosen with SAT_PATH.
 *
 * Each operation rounds as its scalar form does, and sums across lanes have one order. So every
 * path gives the same bits. It has no include guard, since it is included once for each path. */

#if SAT_PATH == SAT_AVX2

typedef __m256d V;
#define SAT_ONE(name, intrinsic) SAT_LANE V SAT(name)(V a, V b) { return intrinsic(a, b); }
SAT_ONE(add, _mm256_add_pd)
SAT_ONE(sub, _mm256_sub_pd)
SAT_ONE(mul, _mm256_mul_pd)
SAT_ONE(div, _mm256_div_pd)
SAT_ONE(max, _mm256_max_pd)
SAT_ONE(min, _mm256_min_pd)
SAT_LANE V SAT(load)(const double *from) { return _mm256_loadu_pd(from); }
SAT_LANE void SAT(store)(double *to, V a) { _mm256_storeu_pd(to, a); }
SAT_LANE V SAT(splat)(double x) { return _mm256_set1_pd(x); }
SAT_LANE V SAT(root)(V a) { return _mm256_sqrt_pd(a); }
SAT_LANE V SAT(if_negative)(V test, V yes, V no) {
    return _mm256_blendv_pd(no, yes, _mm256_cmp_pd(test, _mm256_setzero_pd(), _CMP_LT_OQ));
}
SAT_LANE int SAT(at_least)(V a, V b) { return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_GE_OQ)); }
SAT_LANE V SAT(totals)(V a, V b, V c, V d) {
    V ab = _mm256_add_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
    V cd = _mm256_add_pd(_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d));
    return _mm256_add_pd(_mm256_permute2f128_pd(ab, cd, 0x20), _mm256_permute2f128_pd(ab, cd, 0x31));
}

#elif SAT_PATH == SAT_NEON

typedef struct { float64x2_t low, high; } V;
#define SAT_ONE(name, half) \
    SAT_LANE V SAT(name)(V a, V b) { V r = {half(a.low, b.low), half(a.high, b.high)}; return r; }
#define SAT_LARGER(a, b) vbslq_f64(vcgtq_f64(a, b), a, b)
#define SAT_SMALLER(a, b) vbslq_f64(vcltq_f64(a, b), a, b)
SAT_ONE(add, vaddq_f64)
SAT_ONE(sub, vsubq_f64)
SAT_ONE(mul, vmulq_f64)
SAT_ONE(div, vdivq_f64)
SAT_ONE(max, SAT_LARGER)
SAT_ONE(min, SAT_SMALLER)
SAT_LANE V SAT(load)(const double *from) { V r = {vld1q_f64(from), vld1q_f64(from + 2)}; return r; }
SAT_LANE void SAT(store)(double *to, V a) { vst1q_f64(to, a.low), vst1q_f64(to + 2, a.high); }
SAT_LANE V SAT(splat)(double x) { V r = {vdupq_n_f64(x), vdupq_n_f64(x)}; return r; }
SAT_LANE V SAT(root)(V a) { V r = {vsqrtq_f64(a.low), vsqrtq_f64(a.high)}; return r; }
SAT_LANE V SAT(if_negative)(V test, V yes, V no) {
    V r = {vbslq_f64(vcltzq_f64(test.low), yes.low, no.low),
           vbslq_f64(vcltzq_f64(test.high), yes.high, no.high)};
    return r;
}
SAT_LANE int SAT(at_least)(V a, V b) {
    uint64x2_t low = vcgeq_f64(a.low, b.low), high = vcgeq_f64(a.high, b.high);
    return (int)((vgetq_lane_u64(low, 0) & 1) | (vgetq_lane_u64(low, 1) & 2) |
                 (vgetq_lane_u64(high, 0) & 4) | (vgetq_lane_u64(high, 1) & 8));
}
SAT_LANE V SAT(totals)(V a, V b, V c, V d) {
    V r = {vaddq_f64(vpaddq_f64(a.low, b.low), vpaddq_f64(a.high, b.high)),
           vaddq_f64(vpaddq_f64(c.low, d.low), vpaddq_f64(c.high, d.high))};
    return r;
}

#else

typedef struct { double at[4]; } V;
#define SAT_EACH(value) { V r; for (int i = 0; i < 4; i++) r.at[i] = (value); return r; }
#define SAT_ONE(name, value) SAT_LANE V SAT(name)(V a, V b) SAT_EACH(value)
SAT_ONE(add, a.at[i] + b.at[i])
SAT_ONE(sub, a.at[i] - b.at[i])
SAT_ONE(mul, a.at[i] * b.at[i])
SAT_ONE(div, a.at[i] / b.at[i])
SAT_ONE(max, a.at[i] > b.at[i] ? a.at[i] : b.at[i])
SAT_ONE(min, a.at[i] < b.at[i] ? a.at[i] : b.at[i])
SAT_LANE V SAT(load)(const double *from) SAT_EACH(from[i])
SAT_LANE void SAT(store)(double *to, V a) { for (int i = 0; i < 4; i++) to[i] = a.at[i]; }
SAT_LANE V SAT(splat)(double x) SAT_EACH(x)
SAT_LANE V SAT(root)(V a) SAT_EACH(sqrt(a.at[i]))
SAT_LANE V SAT(if_negative)(V test, V yes, V no) SAT_EACH(test.at[i] < 0 ? yes.at[i] : no.at[i])
SAT_LANE int SAT(at_least)(V a, V b) {
    int bits = 0;
    for (int i = 0; i < 4; i++) bits |= (a.at[i] >= b.at[i]) << i;
    return bits;
}
SAT_LANE V SAT(totals)(V a, V b, V c, V d) {
    V all[4] = {a, b, c, d};
    SAT_EACH((all[i].at[0] + all[i].at[1]) + (all[i].at[2] + all[i].at[3]))
}

#endif
#undef SAT_ONE

/* sum + a * b, rounded twice. */
SAT_LANE V SAT(add_product)(V sum, V a, V b) { return SAT(add)(sum, SAT(mul)(a, b)); }

SAT_LANE double SAT(total)(V a) {
    double lanes[4];
    SAT(store)(lanes, a);
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}
