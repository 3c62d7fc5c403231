/* The arms with the largest index base + c * slope, as c grows: a kinetic tournament (Basch,
 * Guibas and Hershberger 1999). With every slope 0 it is a plain tournament.
 *
 * Each match stores its winner, how many arms tie with it, and the c up to which its subtree
 * stands. Changes to one arm are held back for as long as it stays above its rivals, so playing it
 * again and again costs O(1). The tree is built only when it is first asked, or when c falls.
 *
 * Answers depend on the lines and c alone, never on the order of earlier calls or on the
 * capacity. Exact resumption rests on that. Bases are finite, and slopes lie in [0, 1]. */
#ifndef SATCORE_TOURNAMENT_H
#define SATCORE_TOURNAMENT_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#endif

#include "arm.h"
#include "inlining.h"

/* The base of an arm that does not take part. Finite, so that differences are never NaN. */
#define SAT_ABSENT (-DBL_MAX)

/* How far, relatively, a computed crossing can be from where the order of two lines flips. */
#define SAT_CROSSING_ERROR (8 * DBL_EPSILON)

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
    sat_line *lines;    /* by arm; the held arm's entry is out of date */
    sat_match *matches; /* a heap from 1, whose implicit leaves capacity + arm are the arms */
    sat_arm *advancing; /* by node, leaves too: how many of its leaders also lead its parent */
    sat_line held_line;
    sat_line rival; /* above every arm but the held one, from c until the root expires */
    double c; /* every match stands at this c */
    sat_arm held;
    sat_arm capacity; /* a power of two, at least 2 */
    int built;
} sat_tournament;

static const sat_line sat_absent_line = {SAT_ABSENT, 0.0};

static inline size_t sat_tournament_bytes(sat_arm capacity) {
    return (size_t)capacity * (sizeof(sat_line) + sizeof(sat_match) + 2 * sizeof(sat_arm));
}

static inline void sat_tournament_attach(sat_tournament *tree, char *memory, sat_arm capacity) {
    tree->lines = (sat_line *)memory;
    tree->matches = (sat_match *)(tree->lines + capacity);
    tree->advancing = (sat_arm *)(tree->matches + capacity);
    tree->capacity = capacity;
}

static inline void sat_tournament_clear(sat_tournament *tree) {
    for (sat_arm arm = 0; arm < tree->capacity; arm++) tree->lines[arm] = sat_absent_line;
    tree->held = SAT_NO_ARM;
    tree->built = 0;
}

static inline sat_line sat_tournament_line(const sat_tournament *tree, sat_arm arm) {
    return arm == tree->held ? tree->held_line : tree->lines[arm];
}

SAT_HOT double sat_line_at(sat_line line, double c) { return line.base + c * line.slope; }

/* How far a is above b, which defines their order. Unlike the difference of two rounded indices,
 * it is monotone in c. */
SAT_HOT double sat_line_gap(sat_line a, sat_line b, double c) {
    return (a.base - b.base) + c * (a.slope - b.slope);
}

SAT_HOT sat_match sat_leaf(const sat_tournament *tree, sat_arm arm) {
    sat_match leaf = {DBL_MAX, arm, tree->lines[arm].base != SAT_ABSENT};
    return leaf;
}

SAT_HOT sat_match sat_entrant(const sat_tournament *tree, size_t node) {
    size_t capacity = (size_t)tree->capacity;
    return node < capacity ? tree->matches[node] : sat_leaf(tree, (sat_arm)(node - capacity));
}

/* The smaller of `expiry` and `crossing`, which is ignored if it is before `now` or NaN. */
SAT_HOT double sat_earlier(double expiry, double crossing, double now) {
#if defined(__SSE2__) || defined(_M_X64)
    /* x86 compilers make an unpredictable branch of the plain form. */
    __m128d x = _mm_set1_pd(crossing), nan_if_past = _mm_cmplt_pd(x, _mm_set1_pd(now));
    return _mm_cvtsd_f64(_mm_min_sd(_mm_or_pd(x, nan_if_past), _mm_set1_pd(expiry)));
#else
    return ((crossing >= now) & (crossing < expiry)) ? crossing : expiry;
#endif
}

/* A winner on its way up the tree. */
typedef struct {
    sat_match match;
    double index;
} sat_climber;

SAT_HOT sat_climber sat_start_climb(const sat_tournament *tree, sat_match match) {
    sat_climber climber = {match, sat_line_at(tree->lines[match.winner], tree->c)};
    return climber;
}

/* Plays the result at `node` against its sibling's, and stores the outcome at their parent.
 * Who wins is unpredictable, so nothing branches on it. */
SAT_HOT void sat_play(const sat_tournament *tree, size_t node, sat_climber *own, sat_match other) {
    sat_line own_line = tree->lines[own->match.winner], other_line = tree->lines[other.winner];
    double c = tree->c, gap = sat_line_gap(own_line, other_line, c);

    /* Parallel lines cross at infinity or NaN. */
    double crossing = (own_line.base - other_line.base) / (other_line.slope - own_line.slope);
    double expiry = own->match.expiry < other.expiry ? own->match.expiry : other.expiry;
    own->match.expiry = sat_earlier(expiry, crossing, c * (1 - SAT_CROSSING_ERROR));

    sat_arm own_leads = -(sat_arm)(gap >= 0), other_leads = -(sat_arm)(gap <= 0);
    sat_arm own_ties = own->match.ties & own_leads, other_ties = other.ties & other_leads;
    tree->advancing[node] = own_ties;
    tree->advancing[node ^ 1] = other_ties;
    own->match.ties = own_ties + other_ties;

    /* The rounded indices all but always name the winner, and long before the gap does, so the
     * next match up can start. */
    double other_index = sat_line_at(other_line, c);
    sat_arm guess = -(sat_arm)(own->index >= other_index), swap = own->match.winner ^ other.winner;
    own->match.winner = other.winner ^ (swap & guess);
    own->index = own->index > other_index ? own->index : other_index;
    if (SAT_RARELY(guess != own_leads)) {
        own->match.winner ^= swap;
        *own = sat_start_climb(tree, own->match);
    }
    tree->matches[node / 2] = own->match;
}

SAT_HOT int sat_expired(sat_match match, double c) {
    return match.expiry < c * (1 + SAT_CROSSING_ERROR);
}

static inline void sat_replay(sat_tournament *tree, size_t node) {
    sat_climber left = sat_start_climb(tree, sat_entrant(tree, 2 * node));
    sat_play(tree, 2 * node, &left, sat_entrant(tree, 2 * node + 1));
}

SAT_COLD void sat_replay_path(const sat_tournament *shared, sat_arm arm) {
    const sat_tournament tree = *shared; /* a copy can stay in registers */
    size_t node = (size_t)tree.capacity + (size_t)arm;
    sat_climber own = sat_start_climb(&tree, sat_leaf(&tree, arm));
    sat_play(&tree, node, &own, sat_leaf(&tree, arm ^ 1));
    for (node /= 2; node > 1; node /= 2) sat_play(&tree, node, &own, tree.matches[node ^ 1]);
}

SAT_COLD void sat_replay_expired(sat_tournament *tree, size_t node) {
    for (size_t child = 2 * node; child <= 2 * node + 1; child++)
        if (child < (size_t)tree->capacity && sat_expired(tree->matches[child], tree->c))
            sat_replay_expired(tree, child);
    sat_replay(tree, node);
}

SAT_HOT void sat_release_held(sat_tournament *tree) {
    if (tree->held == SAT_NO_ARM) return;
    /* One wide load of two fresh stores would stall. */
    tree->lines[tree->held].base = *(volatile double *)&tree->held_line.base;
    tree->lines[tree->held].slope = *(volatile double *)&tree->held_line.slope;
    if (tree->built) sat_replay_path(tree, tree->held);
    tree->held = SAT_NO_ARM;
}

SAT_COLD void sat_hold(sat_tournament *tree, sat_arm arm, double base, double own_slope) {
    sat_release_held(tree);
    tree->held = arm;
    tree->held_line.base = base;
    tree->held_line.slope = own_slope;
    if (!tree->built) return;
    double c = tree->c, index = sat_line_at(tree->lines[arm ^ 1], c);
    double slope = tree->lines[arm ^ 1].slope;
    for (size_t node = ((size_t)tree->capacity + (size_t)arm) / 2; node > 1; node /= 2) {
        sat_line line = tree->lines[tree->matches[node ^ 1].winner];
        double other_index = sat_line_at(line, c);
        index = index > other_index ? index : other_index;
        slope = slope > line.slope ? slope : line.slope;
    }
    /* Raised by more than rounding can explain, even over the 30 levels of a full tree. */
    tree->rival.base = index - c * slope + 1e-13 * (fabs(index) + 2 * c);
    tree->rival.slope = slope;
}

SAT_COLD void sat_catch_up(sat_tournament *tree, double c) {
    if (tree->built && c < tree->c) tree->built = 0;
    sat_release_held(tree);
    tree->c = c;
    if (tree->built)
        sat_replay_expired(tree, 1);
    else
        for (size_t node = (size_t)tree->capacity - 1; node > 0; node--) sat_replay(tree, node);
    tree->built = 1;
}

SAT_HOT void sat_tournament_enter(sat_tournament *tree, sat_arm arm, double base, double slope) {
    if (SAT_RARELY(arm != tree->held)) {
        sat_hold(tree, arm, base, slope);
    } else {
        tree->held_line.base = base;
        tree->held_line.slope = slope;
    }
}

SAT_HOT void sat_tournament_withdraw(sat_tournament *tree, sat_arm arm) {
    if (SAT_RARELY(sat_tournament_line(tree, arm).base != SAT_ABSENT))
        sat_tournament_enter(tree, arm, SAT_ABSENT, 0);
}

SAT_HOT int sat_held_leads(const sat_tournament *tree, double c) {
    return tree->held != SAT_NO_ARM && sat_line_gap(tree->held_line, tree->rival, c) > 0;
}

SAT_HOT sat_lead sat_held_lead(const sat_tournament *tree) {
    sat_lead lead = {sat_line_at(tree->held_line, tree->c), tree->held, 1};
    return lead;
}

SAT_HOT sat_lead sat_root_lead(const sat_tournament *tree) {
    sat_match root = tree->matches[1];
    sat_lead lead = {sat_line_at(tree->lines[root.winner], tree->c), root.winner, root.ties};
    return lead;
}

SAT_HOT sat_lead sat_tournament_lead(sat_tournament *tree, double c) {
    if (SAT_RARELY(!tree->built || c < tree->c || sat_expired(tree->matches[1], c)))
        sat_catch_up(tree, c);
    tree->c = c;
    if (SAT_RARELY(!sat_held_leads(tree, c))) {
        sat_release_held(tree);
        return sat_root_lead(tree);
    }
    return sat_held_lead(tree);
}

/* The leaders, if they are the same for every c from the last lead's up to `limit`; else a lead
 * without ties. It spares the caller an exact c. */
SAT_HOT sat_lead sat_tournament_steady_lead(sat_tournament *tree, double limit) {
    sat_lead unknown = {SAT_ABSENT, SAT_NO_ARM, 0};
    if (SAT_RARELY(!tree->built || sat_expired(tree->matches[1], limit))) return unknown;
    if (SAT_RARELY(!sat_held_leads(tree, tree->c))) {
        sat_release_held(tree);
        return sat_expired(tree->matches[1], limit) ? unknown : sat_root_lead(tree);
    }
    return SAT_RARELY(!sat_held_leads(tree, limit)) ? unknown : sat_held_lead(tree);
}

/* Whether the arm is one of the leaders. Call it right after that lead. */
static inline int sat_tournament_leads(const sat_tournament *tree, sat_lead lead, sat_arm arm) {
    if (lead.ties == 1) return arm == lead.arm;
    for (size_t node = (size_t)tree->capacity + (size_t)arm; node > 1; node /= 2)
        if (!tree->advancing[node]) return 0;
    return 1;
}

/* The leader of that rank in catalogue order. Call it right after a lead with ties > 1. */
static inline sat_arm sat_tournament_leader(const sat_tournament *tree, sat_arm rank) {
    size_t node = 1;
    while (node < (size_t)tree->capacity) {
        sat_arm on_left = tree->advancing[2 * node], go_right = rank >= on_left;
        rank -= on_left & -go_right;
        node = 2 * node + (size_t)go_right;
    }
    return (sat_arm)(node - (size_t)tree->capacity);
}

#endif
