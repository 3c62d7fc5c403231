/* The least that a loop must do to play the largest of a given index, on Bernoulli arms. */
#include <stdint.h>

#define MOST_ARMS 64

typedef double (*index_function)(double count, double mean, double t);

static double next_uniform(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (double)(*state >> 11) * 0x1p-53;
}

/* Returns the pulls of the last arm. */
int run(index_function index, const double *chances, int arms, int steps, int seed) {
    double counts[MOST_ARMS] = {0}, sums[MOST_ARMS] = {0}, means[MOST_ARMS];
    uint64_t state = (uint64_t)seed;
    for (int step = 0; step < steps; step++) {
        int chosen = step;
        double largest = -1;
        for (int arm = 0; step >= arms && arm < arms; arm++) {
            double value = index(counts[arm], means[arm], step + 1.0);
            if (value > largest) largest = value, chosen = arm;
        }
        counts[chosen] += 1;
        sums[chosen] += next_uniform(&state) < chances[chosen];
        means[chosen] = sums[chosen] / counts[chosen];
    }
    return (int)counts[arms - 1];
}
