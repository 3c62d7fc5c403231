"""Opens a request's scores for its eligible arms, each with its own row of the pair features."""

from satcore._core.contextual.encoding cimport entries_of, rows_of
from satcore._core.selection.eligibility cimport close_eligibility, open_eligibility
from satcore._core.structures cimport NO_ARM, Arm


cdef int open_candidates(Scores scores, Eligibility* eligible, Model model, Catalogue catalogue,
                         const double* context, list among, list exclude, object pairs,
                         bint strict) except -1:
    """Unless it raises, the caller closes `eligible`. It runs no Python code."""
    if pairs is not None and rows_of(pairs) != (model.size if among is None else len(among)):
        raise ValueError(
            f"pairs has {rows_of(pairs)} rows, but it needs one for each "
            + (f"of the {model.size} arms" if among is None else f"of the {len(among)} in among")
        )
    if among is None and not exclude:
        eligible.size, eligible.listed, eligible.memory = model.size, NULL, NULL
        scores.reserve(model, model.size)
    else:
        open_eligibility(eligible, catalogue, among, exclude or [], 0, strict, True)
        try:
            scores.reserve(model, eligible.size if among is None else len(among))
            if pairs is not None:
                find_pair_rows(scores, eligible, catalogue, among)
        except BaseException:
            close_eligibility(eligible)
            raise
    scores.open(model, context, eligible.listed, eligible.size, entries_of(pairs))
    return 0


cdef int find_pair_rows(Scores scores, const Eligibility* eligible, Catalogue catalogue,
                        list among) except -1:
    cdef Arm row, place, low, high
    for place in range(eligible.size):
        scores.pair_rows[place] = eligible.listed[place] if among is None else NO_ARM
    if among is None or not eligible.size:
        return 0
    catalogue.look_up_all(among, scores.places)
    for row in range(len(among)):
        low, high = 0, eligible.size
        while high > 1:
            place = high // 2
            low += place if eligible.listed[low + place] <= scores.places[row] else 0
            high -= place
        if eligible.listed[low] == scores.places[row]:
            if scores.pair_rows[low] != NO_ARM:
                raise ValueError(f"among repeats {among[row]!r}, so it has two rows of pairs")
            scores.pair_rows[low] = row
    return 0
