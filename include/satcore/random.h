/* SFC64 (Doty-Humphrey 2010), word for word the stream of NumPy's generator of that name, and
 * usable by NumPy's distributions. It is here so that a draw can be inlined: a call through
 * NumPy's function pointer costs a simulated step a tenth of its time. */
#ifndef SATCORE_RANDOM_H
#define SATCORE_RANDOM_H

#include <stdint.h>

#include "numpy/random/bitgen.h"

typedef struct {
    bitgen_t numpy; /* first, so that a pointer to it is a pointer to the whole */
    uint64_t words[4];
    int has_spare;
    uint32_t spare; /* the unused half of a word */
} sat_generator;

static inline uint64_t sat_next_word(void *generator) {
    uint64_t *words = ((sat_generator *)generator)->words;
    uint64_t a = words[0], b = words[1], c = words[2], result = a + b + words[3];
    words[0] = b ^ (b >> 11);
    words[1] = c * 9;
    words[2] = (c << 24 | c >> 40) + result;
    words[3]++;
    return result;
}

static inline uint32_t sat_next_half_word(void *state) {
    sat_generator *generator = (sat_generator *)state;
    generator->has_spare = !generator->has_spare;
    if (!generator->has_spare) return generator->spare;
    uint64_t word = sat_next_word(generator);
    generator->spare = (uint32_t)(word >> 32);
    return (uint32_t)word;
}

static inline double sat_next_uniform(void *generator) {
    return (double)(int64_t)(sat_next_word(generator) >> 11) / 9007199254740992.0; /* 2^53 */
}

static inline bitgen_t *sat_generator_attach(sat_generator *generator) {
    bitgen_t *numpy = &generator->numpy;
    numpy->state = generator;
    numpy->next_uint64 = numpy->next_raw = sat_next_word;
    numpy->next_uint32 = sat_next_half_word;
    numpy->next_double = sat_next_uniform;
    return numpy;
}

#endif
