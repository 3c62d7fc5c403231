/* A set of arms that finds its r-th member in O(log K): a Fenwick tree (Fenwick 1994).
 *
 * An array with swap-removal would be O(1), but its order depends on its history, so a policy
 * that was saved and loaded would draw differently. */
#ifndef SATCORE_RANK_SET_H
#define SATCORE_RANK_SET_H

#include <stddef.h>
#include <string.h>

#include "arm.h"

typedef struct {
    sat_arm *counts; /* counts[i - 1]: the members among the (i & -i) arms before arm i */
    char *members;
    sat_arm capacity; /* a power of two */
    sat_arm size;
} sat_rank_set;

static inline size_t sat_rank_set_bytes(sat_arm capacity) {
    return (size_t)capacity * (sizeof(sat_arm) + 1);
}

static inline void sat_rank_set_attach(sat_rank_set *set, char *memory, sat_arm capacity) {
    set->counts = (sat_arm *)memory;
    set->members = (char *)(set->counts + capacity);
    set->capacity = capacity;
}

static inline void sat_rank_set_clear(sat_rank_set *set) {
    memset(set->counts, 0, sat_rank_set_bytes(set->capacity));
    set->size = 0;
}

static inline void sat_rank_set_put(sat_rank_set *set, sat_arm arm, int member) {
    int change = member - set->members[arm];
    if (change == 0) return;
    set->members[arm] = (char)member;
    set->size += change;
    for (size_t i = (size_t)arm + 1; i <= (size_t)set->capacity; i += i & (0 - i))
        set->counts[i - 1] += change;
}

/* Requires 0 <= rank < size. */
static inline sat_arm sat_rank_set_member(const sat_rank_set *set, sat_arm rank) {
    sat_arm arm = 0;
    for (sat_arm step = set->capacity / 2; step > 0; step /= 2) {
        sat_arm before = set->counts[arm + step - 1];
        sat_arm skip = -(sat_arm)(before <= rank); /* a mask: a branch here is unpredictable */
        rank -= before & skip;
        arm += step & skip;
    }
    return arm;
}

#endif
