/* The arms with the largest index base + c * slope, as c grows: a kinetic tournament (Basch,
 * Guibas and Hershberger 1999). With every slope 0 it is a plain tournament.
 *
 * Each match stores its winner, how many arms tie with it, and the c up to which its subtree
 * stands. The arm that changed last is held outside the tree, so that playing one arm again and
 * again costs O(1). The tree is built only when it is first asked, or when c falls.
 *
 * Answers depend on the lines and c alone, never on the order of earlier calls or on the
 * capacity. Exact resumption rests on that. Bases are finite, and slopes lie in [0, 1]. */
#ifndef SATCORE_TOURNAMENT_H
#define SATCORE_TOURNAMENT_H

#include <float.h>
#include <math.h>
#include <stddef.h>

#include "arm.h"

/* The base of an arm that does not take part. Finite, so that differences are never NaN. */
#define SAT_ABSENT (-DBL_MAX)

/* A relative lead this large cannot come from rounding, even over the 30 levels of a full tree. */
#define SAT_CLEAR_LEAD 1e-13

typedef struct {
    double base, slope;
} sat_line;

typedef struct {
    double expiry;
    sat_arm winner, ties;
} sat_match;

typedef struct {
    double index; /* SAT_ABSENT if no arm takes part */
    sat_arm arm;  /* one of the leaders */
    sat_arm ties; /* the number of leaders */
} sat_lead;

typedef struct {
    sat_line *lines;    /* by arm; the held arm's entry is absent */
    sat_match *matches; /* a heap from 1, whose implicit leaves capacity + arm are the arms */
    sat_line held_line;
    double c; /* every match stands at this c */
    sat_arm held;
    sat_arm capacity; /* a power of two, at least 2 */
    int built;
} sat_tournament;

static const sat_line sat_absent_line = {SAT_ABSENT, 0.0};

static inline size_t sat_tournament_bytes(sat_arm capacity) {
    return (size_t)capacity * (sizeof(sat_line) + sizeof(sat_match));
}

static inline void sat_tournament_attach(sat_tournament *tree, char *memory, sat_arm capacity) {
    tree->lines = (sat_line *)memory;
    tree->matches = (sat_match *)(tree->lines + capacity);
    tree->capacity = capacity;
}

static inline void sat_tournament_clear(sat_tournament *tree) {
    for (sat_arm arm = 0; arm < tree->capacity; arm++) tree->lines[arm] = sat_absent_line;
    tree->held_line = sat_absent_line;
    tree->held = SAT_NO_ARM;
    tree->built = 0;
}

static inline sat_line sat_tournament_line(const sat_tournament *tree, sat_arm arm) {
    return arm == tree->held ? tree->held_line : tree->lines[arm];
}

static inline double sat_line_at(sat_line line, double c) { return line.base + c * line.slope; }

/* How far a is above b. Unlike the difference of two rounded indices, it is monotone in c. */
static inline double sat_line_gap(sat_line a, sat_line b, double c) {
    return (a.base - b.base) + c * (a.slope - b.slope);
}

static inline sat_match sat_entrant(const sat_tournament *tree, size_t node) {
    if (node < (size_t)tree->capacity) return tree->matches[node];
    sat_arm arm = (sat_arm)(node - (size_t)tree->capacity);
    sat_match leaf = {DBL_MAX, arm, tree->lines[arm].base != SAT_ABSENT};
    return leaf;
}

static inline sat_match sat_play(const sat_tournament *tree, sat_match a, sat_match b) {
    sat_line first = tree->lines[a.winner], second = tree->lines[b.winner];
    double c = tree->c, gap = sat_line_gap(first, second, c), tilt = first.slope - second.slope;
    double expiry = a.expiry < b.expiry ? a.expiry : b.expiry;
    sat_match result = gap >= 0 ? a : b;
    if (gap == 0) {
        result.ties = a.ties + b.ties;
        if (tilt != 0) expiry = c;
    } else if (gap > 0 ? tilt < 0 : tilt > 0) {
        /* Expire a little early, so that rounding never hides the crossing. */
        double crossing = (second.base - first.base) / tilt * (1 - 8 * DBL_EPSILON);
        if (crossing < c) crossing = c;
        if (crossing < expiry) expiry = crossing;
    }
    result.expiry = expiry;
    return result;
}

static inline void sat_replay(sat_tournament *tree, size_t node) {
    tree->matches[node] =
        sat_play(tree, sat_entrant(tree, 2 * node), sat_entrant(tree, 2 * node + 1));
}

static inline void sat_replay_path(sat_tournament *tree, sat_arm arm) {
    size_t node = (size_t)tree->capacity + (size_t)arm;
    sat_match rising = sat_entrant(tree, node);
    for (; node > 1; node /= 2) {
        rising = sat_play(tree, rising, sat_entrant(tree, node ^ 1));
        tree->matches[node / 2] = rising;
    }
}

static inline void sat_replay_expired(sat_tournament *tree, size_t node) {
    for (size_t child = 2 * node; child <= 2 * node + 1; child++)
        if (child < (size_t)tree->capacity && tree->matches[child].expiry < tree->c)
            sat_replay_expired(tree, child);
    sat_replay(tree, node);
}

static inline void sat_release_held(sat_tournament *tree) {
    if (tree->held_line.base != SAT_ABSENT) {
        tree->lines[tree->held] = tree->held_line;
        if (tree->built) sat_replay_path(tree, tree->held);
    }
    tree->held = SAT_NO_ARM;
    tree->held_line = sat_absent_line;
}

static inline void sat_tournament_withdraw(sat_tournament *tree, sat_arm arm) {
    if (arm == tree->held) {
        tree->held_line = sat_absent_line;
    } else if (tree->lines[arm].base != SAT_ABSENT) {
        tree->lines[arm] = sat_absent_line;
        if (tree->built) sat_replay_path(tree, arm);
    }
}

static inline void sat_tournament_enter(sat_tournament *tree, sat_arm arm, double base,
                                        double slope) {
    if (arm != tree->held) {
        sat_release_held(tree);
        sat_tournament_withdraw(tree, arm);
        tree->held = arm;
    }
    tree->held_line.base = base;
    tree->held_line.slope = slope;
}

static inline void sat_tournament_advance(sat_tournament *tree, double c) {
    int standing = tree->built && c >= tree->c;
    tree->c = c;
    if (!standing) {
        for (size_t node = (size_t)tree->capacity - 1; node > 0; node--) sat_replay(tree, node);
        tree->built = 1;
    } else if (tree->matches[1].expiry < c) {
        sat_replay_expired(tree, 1);
    }
}

static inline sat_lead sat_tournament_lead(sat_tournament *tree, double c) {
    sat_tournament_advance(tree, c);
    double held = sat_line_at(tree->held_line, c);
    double rest = sat_line_at(tree->lines[tree->matches[1].winner], c);
    double rounding = SAT_CLEAR_LEAD * (fabs(held) + 2 * c);
    if (held - rest > rounding) {
        sat_lead alone = {held, tree->held, 1};
        return alone;
    }
    if (rest - held <= rounding) sat_release_held(tree);
    sat_match root = tree->matches[1];
    sat_lead lead = {sat_line_at(tree->lines[root.winner], c), root.winner, root.ties};
    return lead;
}

/* The leader of that rank in catalogue order. Call it right after a lead with ties > 1. */
static inline sat_arm sat_tournament_leader(const sat_tournament *tree, sat_arm rank) {
    size_t node = 1;
    while (node < (size_t)tree->capacity) {
        sat_match left = sat_entrant(tree, 2 * node), right = sat_entrant(tree, 2 * node + 1);
        double gap = sat_line_gap(tree->lines[left.winner], tree->lines[right.winner], tree->c);
        sat_arm on_left = gap >= 0 ? left.ties : 0;
        int go_right = rank >= on_left;
        rank -= go_right ? on_left : 0;
        node = 2 * node + (size_t)go_right;
    }
    return (sat_arm)(node - (size_t)tree->capacity);
}

#endif
