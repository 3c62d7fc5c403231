"""A Thompson draw among a few arms, from a table of their chances.

Drawing from the table makes those chances true, however roughly they were computed.
"""

from satcore._core.selection.kernel cimport belief_of
from satcore._core.stream cimport draw_uniform
from satcore._core.structures cimport NO_ARM

cdef double TOLERANCE = 2e-2
cdef double LEAST_CHANCE = 1e-9  # a smaller one would lose its digits in the running sum


cdef WinProbability make_calculator(family):
    return WinProbability(family, TOLERANCE)


cdef int fill_table(ProbabilityTable* table, WinProbability calculator,
                    Kernel kernel) except -1 nogil:
    """Compute the chances of a table whose other fields are set."""
    cdef Arm entry, slot
    cdef double total = 0
    calculator.reserve(table.size + 1)
    for entry in range(table.size):
        slot = table.slots[entry] if table.slots != NULL else entry
        calculator.posteriors[entry] = calculator.family.posterior(belief_of(kernel, slot))
    calculator.posteriors[table.size] = calculator.family.posterior(calculator.family.untried)
    calculator.posteriors[table.size].copies = table.copies
    table.passed[table.size] = 0
    calculator.compute(table.size + (table.copies > 0), table.passed)
    for entry in range(table.size + 1):
        total += table.passed[entry] if table.passed[entry] > LEAST_CHANCE else 0
        table.passed[entry] = total
    for entry in range(table.size + 1):
        table.passed[entry] /= total
    return 0


cdef Arm draw_from_table(const ProbabilityTable* table, bitgen_t* rng) noexcept nogil:
    cdef double luck = draw_uniform(rng)
    cdef Arm entry = 0, size = table.size + 1, half
    while size > 1:
        half = size // 2
        entry += half if table.passed[entry + half - 1] <= luck else 0
        size -= half
    if entry == table.size:
        return NO_ARM
    return table.slots[entry] if table.slots != NULL else entry


cdef double chance_in_table(const ProbabilityTable* table, Arm slot) noexcept nogil:
    """The slot must be in the table."""
    cdef Arm entry = table.size if slot == NO_ARM else slot
    if slot != NO_ARM and table.slots != NULL:
        entry = 0
        while table.slots[entry] != slot:
            entry += 1
    cdef double chance = table.passed[entry] - (table.passed[entry - 1] if entry else 0)
    return chance / table.copies if slot == NO_ARM else chance
