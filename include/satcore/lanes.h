/* Several doubles as one value, for the path that vector_paths.h has chosen with SAT_PATH.
 *
 * A W has the path's own number of lanes, SAT_WIDTH, and is for work in which the lanes never meet.
 * A V has four on every path, and is for sums across lanes, which then have one order. Each
 * operation rounds as its scalar form does, so every path gives the same bits. This file has no
 * include guard, since it is included once for each path. */

#define SAT_WIDE(name, value) SAT_LANE W SAT(name)(W a, W b) { return value; }

#if SAT_PATH == SAT_AVX512

#define SAT_WIDTH 8
typedef __m512d W;
SAT_WIDE(add, _mm512_add_pd(a, b))
SAT_WIDE(sub, _mm512_sub_pd(a, b))
SAT_WIDE(mul, _mm512_mul_pd(a, b))
SAT_WIDE(div, _mm512_div_pd(a, b))
SAT_WIDE(max, _mm512_max_pd(a, b))
SAT_WIDE(min, _mm512_min_pd(a, b))
SAT_LANE W SAT(load)(const double *from) { return _mm512_loadu_pd(from); }
SAT_LANE void SAT(store)(double *to, W a) { _mm512_storeu_pd(to, a); }
SAT_LANE W SAT(splat)(double x) { return _mm512_set1_pd(x); }
SAT_LANE W SAT(root)(W a) { return _mm512_sqrt_pd(a); }
SAT_LANE W SAT(if_negative)(W test, W yes, W no) {
    return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(test, _mm512_setzero_pd(), _CMP_LT_OQ), no, yes);
}
SAT_LANE unsigned SAT(at_least)(W a, W b) { return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ); }

#elif SAT_PATH == SAT_AVX2

#define SAT_WIDTH 4
typedef __m256d W;
SAT_WIDE(add, _mm256_add_pd(a, b))
SAT_WIDE(sub, _mm256_sub_pd(a, b))
SAT_WIDE(mul, _mm256_mul_pd(a, b))
SAT_WIDE(div, _mm256_div_pd(a, b))
SAT_WIDE(max, _mm256_max_pd(a, b))
SAT_WIDE(min, _mm256_min_pd(a, b))
SAT_LANE W SAT(load)(const double *from) { return _mm256_loadu_pd(from); }
SAT_LANE void SAT(store)(double *to, W a) { _mm256_storeu_pd(to, a); }
SAT_LANE W SAT(splat)(double x) { return _mm256_set1_pd(x); }
SAT_LANE W SAT(root)(W a) { return _mm256_sqrt_pd(a); }
SAT_LANE W SAT(if_negative)(W test, W yes, W no) {
    return _mm256_blendv_pd(no, yes, _mm256_cmp_pd(test, _mm256_setzero_pd(), _CMP_LT_OQ));
}
SAT_LANE unsigned SAT(at_least)(W a, W b) {
    return (unsigned)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_GE_OQ));
}

#elif SAT_PATH == SAT_NEON

#define SAT_WIDTH 2
typedef float64x2_t W;
SAT_WIDE(add, vaddq_f64(a, b))
SAT_WIDE(sub, vsubq_f64(a, b))
SAT_WIDE(mul, vmulq_f64(a, b))
SAT_WIDE(div, vdivq_f64(a, b))
SAT_WIDE(max, vbslq_f64(vcgtq_f64(a, b), a, b))
SAT_WIDE(min, vbslq_f64(vcltq_f64(a, b), a, b))
SAT_LANE W SAT(load)(const double *from) { return vld1q_f64(from); }
SAT_LANE void SAT(store)(double *to, W a) { vst1q_f64(to, a); }
SAT_LANE W SAT(splat)(double x) { return vdupq_n_f64(x); }
SAT_LANE W SAT(root)(W a) { return vsqrtq_f64(a); }
SAT_LANE W SAT(if_negative)(W test, W yes, W no) { return vbslq_f64(vcltzq_f64(test), yes, no); }
SAT_LANE unsigned SAT(at_least)(W a, W b) {
    uint64x2_t reached = vcgeq_f64(a, b);
    return (unsigned)((vgetq_lane_u64(reached, 0) & 1) | (vgetq_lane_u64(reached, 1) & 2));
}

#else

/* GCC and Clang keep a pair in whatever vector register the processor is sure to have. */
#define SAT_WIDTH 2
#if defined(__GNUC__) && !defined(SAT_AS_MSVC)
typedef double W __attribute__((vector_size(16)));
#define SAT_AT(a, i) a[i]
#define SAT_OPERATOR(name, sign) SAT_WIDE(name, a sign b)
#else
typedef struct { double at[2]; } W;
#define SAT_AT(a, i) a.at[i]
#define SAT_OPERATOR(name, sign) SAT_LANE W SAT(name)(W a, W b) SAT_EACH(a.at[i] sign b.at[i])
#endif
#define SAT_EACH(value) { W r = {0}; for (int i = 0; i < 2; i++) SAT_AT(r, i) = (value); return r; }
SAT_OPERATOR(add, +)
SAT_OPERATOR(sub, -)
SAT_OPERATOR(mul, *)
SAT_OPERATOR(div, /)
SAT_LANE W SAT(max)(W a, W b) SAT_EACH(SAT_AT(a, i) > SAT_AT(b, i) ? SAT_AT(a, i) : SAT_AT(b, i))
SAT_LANE W SAT(min)(W a, W b) SAT_EACH(SAT_AT(a, i) < SAT_AT(b, i) ? SAT_AT(a, i) : SAT_AT(b, i))
SAT_LANE W SAT(load)(const double *from) { W r; memcpy(&r, from, sizeof r); return r; }
SAT_LANE void SAT(store)(double *to, W a) { memcpy(to, &a, sizeof a); }
SAT_LANE W SAT(splat)(double x) SAT_EACH(x)
SAT_LANE W SAT(root)(W a) SAT_EACH(sqrt(SAT_AT(a, i)))
SAT_LANE W SAT(if_negative)(W test, W yes, W no)
    SAT_EACH(SAT_AT(test, i) < 0 ? SAT_AT(yes, i) : SAT_AT(no, i))
SAT_LANE unsigned SAT(at_least)(W a, W b) {
    return (unsigned)(SAT_AT(a, 0) >= SAT_AT(b, 0)) | (unsigned)(SAT_AT(a, 1) >= SAT_AT(b, 1)) << 1;
}

#endif
#undef SAT_WIDE

/* sum + a * b, rounded twice. */
SAT_LANE W SAT(add_product)(W sum, W a, W b) { return SAT(add)(sum, SAT(mul)(a, b)); }

#if SAT_WIDTH >= 4

typedef __m256d V;
SAT_LANE V SAT(add4)(V a, V b) { return _mm256_add_pd(a, b); }
SAT_LANE V SAT(mul4)(V a, V b) { return _mm256_mul_pd(a, b); }
SAT_LANE V SAT(load4)(const double *from) { return _mm256_loadu_pd(from); }
SAT_LANE void SAT(store4)(double *to, V a) { _mm256_storeu_pd(to, a); }
SAT_LANE V SAT(splat4)(double x) { return _mm256_set1_pd(x); }

#else

typedef struct { W low, high; } V;
#define SAT_HALVES(low, high) { V r = {low, high}; return r; }
SAT_LANE V SAT(add4)(V a, V b) SAT_HALVES(SAT(add)(a.low, b.low), SAT(add)(a.high, b.high))
SAT_LANE V SAT(mul4)(V a, V b) SAT_HALVES(SAT(mul)(a.low, b.low), SAT(mul)(a.high, b.high))
SAT_LANE V SAT(load4)(const double *from) SAT_HALVES(SAT(load)(from), SAT(load)(from + 2))
SAT_LANE void SAT(store4)(double *to, V a) { SAT(store)(to, a.low), SAT(store)(to + 2, a.high); }
SAT_LANE V SAT(splat4)(double x) SAT_HALVES(SAT(splat)(x), SAT(splat)(x))

#endif

SAT_LANE V SAT(add_product4)(V sum, V a, V b) { return SAT(add4)(sum, SAT(mul4)(a, b)); }

SAT_LANE double SAT(total)(V a) {
    double lanes[4];
    SAT(store4)(lanes, a);
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

/* The totals of four values, as the lanes of one. */
SAT_LANE V SAT(totals)(V a, V b, V c, V d) {
#if SAT_WIDTH >= 4
    V ab = _mm256_add_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
    V cd = _mm256_add_pd(_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d));
    return _mm256_add_pd(_mm256_permute2f128_pd(ab, cd, 0x20), _mm256_permute2f128_pd(ab, cd, 0x31));
#else
    double lanes[4] = {SAT(total)(a), SAT(total)(b), SAT(total)(c), SAT(total)(d)};
    return SAT(load4)(lanes);
#endif
}
