"""The rule of IndexPolicy: each arm once, and then the largest of the user's own index.

The index may change with t in any way, so no tree can help: it is taken of every arm, after every
update. prepare() does that, since a Python function may fail, or call the policy.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int64_t

from satcore._core.selection.choice cimport list_eligible, pick_largest_score, pick_member
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.selection.kernel cimport Tally, mean_of
from satcore._core.structures cimport NO_ARM, Arm, likely, unlikely
from satcore._core.values cimport read_number

ctypedef double (*Plain)(double count, double mean, double t) noexcept nogil
ctypedef double (*WithData)(double count, double mean, double t, void* data) noexcept nogil

cdef bytes PLAIN = b"double (double, double, double)"
cdef bytes WITH_DATA = b"double (double, double, double, void *)"
# Other threads can change the catalogue while the indices are taken, but hardly this often.
cdef int MOST_PASSES = 1000


@cython.final
cdef class CompiledIndex:
    """The function of a scipy.LowLevelCallable, which is a tuple that starts with its capsule.

    Compiled code cannot raise. If it gives `failure` in place of an error, then `original` is the
    same index for calls from Python, which does raise. `recipe` is the answer of `__reduce__`.
    """

    cdef object source, owner  # They keep the function alive.
    cdef object original, recipe
    cdef double failure
    cdef Plain plain    # one of the two is NULL
    cdef WithData with_data
    cdef void* data

    def __cinit__(self, source, owner=None, original=None, double failure=NAN, recipe=None):
        self.owner, self.original, self.failure, self.recipe = owner, original, failure, recipe
        capsule = tuple.__getitem__(source, 0)
        cdef const char* name = PyCapsule_GetName(capsule)
        signature = b"" if name == NULL else <bytes>name
        if signature not in (PLAIN, WITH_DATA):
            raise ValueError(
                f"a compiled index must have the signature {PLAIN.decode()}, with a void * last "
                f"if it takes user data, not {signature.decode()!r}"
            )
        self.source, self.data = source, PyCapsule_GetContext(capsule)
        if signature == PLAIN:
            self.plain = <Plain>PyCapsule_GetPointer(capsule, name)
        else:
            self.with_data = <WithData>PyCapsule_GetPointer(capsule, name)

    cdef inline double at(self, double count, double mean, double t) noexcept nogil:
        if likely(self.plain != NULL):
            return self.plain(count, mean, t)
        return self.with_data(count, mean, t, self.data)

    def __call__(self, double count, double mean, double t):
        return self.at(count, mean, t)

    def __repr__(self):
        return repr(self.source if self.original is None else self.original)

    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        if self.recipe is not None:
            return self.recipe
        raise TypeError(
            "a compiled index cannot be pickled: for other processes, give the Evaluator a "
            "function that makes the policy there, or compile the index with numba.njit"
        )


@cython.final
cdef class CustomIndexKernel(IndexedKernel):
    cdef object index
    cdef CompiledIndex compiled  # the same, or None for a Python function
    cdef double* means  # NaN for an untried arm
    cdef double* indices
    cdef Arm leader  # the only arm with the largest index, or NO_ARM if that is not known
    cdef int64_t updates, rebuilds
    cdef Arm doubted  # one whose compiled index may stand for an error, or NO_ARM
    cdef int64_t doubts  # how often there was one

    def __cinit__(self):
        self.follows_rewards = True
        self.keep_column(&self.means)
        self.keep_column(&self.indices)

    def __init__(self, index):
        if self.capacity:
            raise ValueError("a kernel's index is fixed once it has started")
        self.index, self.compiled = index, index if type(index) is CompiledIndex else None

    cdef void update_index(self, Arm arm) noexcept nogil:
        self.means[arm] = mean_of(self, arm)

    cdef void after_rewards(self, Arm arm, Tally added) noexcept nogil:
        self.needs_prepare, self.leader = True, NO_ARM
        self.updates += 1

    cdef void rebuild(self) noexcept nogil:
        self.rebuilds += 1
        self.leader = NO_ARM
        IndexedKernel.rebuild(self)

    cdef int prepare(self) except -1 nogil:
        if self.compiled is None:
            with gil:
                return self.take_python_indices()
        self.take_compiled_indices()
        if unlikely(self.doubted != NO_ARM):
            # The number may also be a true index, so Python is asked only at each power of two.
            if not self.doubts & (self.doubts - 1):
                with gil:
                    self.raise_any_error(self.doubted)
                self.take_compiled_indices()  # Python may have let any part of self change.
            self.doubts += 1
        self.needs_prepare = False
        return 0

    cdef int take_compiled_indices(self) except -1 nogil:
        if unlikely(self.needs_rebuild):
            IndexedKernel.prepare(self)
        self.needs_prepare = True
        cdef double index, largest = -INFINITY, t = 1 + self.total
        cdef double failure = self.compiled.failure
        cdef Arm arm, leader = NO_ARM, ties = 0, doubted = NO_ARM
        cdef const Tally* tallies = self.tallies  # locals, which no call makes the loop reload
        cdef const double* means = self.means
        cdef double* indices = self.indices
        for arm in range(self.size):
            if likely(tallies[arm].count >= 1):
                indices[arm] = self.compiled.at(tallies[arm].count, means[arm], t)
        for arm in range(self.size):
            index = indices[arm]
            if unlikely(index == failure) and tallies[arm].count >= 1:
                doubted = arm
            if index < largest or tallies[arm].count < 1:
                continue
            if unlikely(isnan(index)):
                with gil:
                    self.refuse_nan(arm)
            ties, leader, largest = 1 if index > largest else ties + 1, arm, index
        self.leader, self.doubted = leader if ties == 1 else NO_ARM, doubted
        self.query.effort += self.size
        return 0

    cdef int refuse_nan(self, Arm arm) except -1:
        """Raise for a NaN index. A Python variable in the caller would make it take the GIL."""
        where = self.place_of(arm)
        self.raise_any_error(arm)
        raise ValueError(f"the index is NaN {where}")

    cdef int raise_any_error(self, Arm arm) except -1:
        """Take an arm's index in Python, to raise the error that compiled code could not."""
        if self.compiled.original is not None:
            self.python_index(self.compiled.original, arm)
        return 0

    cdef int take_python_indices(self) except -1:
        """Each call of the index may let any part of self change.

        If rewards arrive meanwhile, these indices serve one choice, and the next takes new ones.
        """
        cdef int64_t updates, rebuilds
        cdef double index
        cdef Arm arm
        for _ in range(MOST_PASSES):
            IndexedKernel.prepare(self)
            self.needs_prepare, updates, rebuilds, arm = True, self.updates, self.rebuilds, 0
            self.query.effort += 16 * <int64_t>self.size
            while arm < self.size and not self.needs_rebuild and rebuilds == self.rebuilds:
                if self.tallies[arm].count >= 1:
                    index = self.python_index(self.index, arm)
                    if not self.needs_rebuild and rebuilds == self.rebuilds:
                        self.indices[arm] = index
                arm += 1
            if not self.needs_rebuild and rebuilds == self.rebuilds:
                self.needs_prepare = updates != self.updates
                return 0
            PyErr_CheckSignals()
        raise ValueError("the index keeps changing the policy that calls it")

    cdef double python_index(self, function, Arm arm) except? -1:
        cdef double index, count = self.tallies[arm].count, mean = self.means[arm]
        cdef double t = 1 + self.total
        try:
            index = read_number(function(count, mean, t), "value of the index")
        except Exception as error:
            error.add_note(f"in the index {place(count, mean, t)}")
            raise
        if isnan(index):
            raise ValueError(f"the index is NaN {place(count, mean, t)}")
        return index

    cdef str place_of(self, Arm arm):
        return place(self.tallies[arm].count, self.means[arm], 1 + self.total)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm i, listed, arm = pick_member(&self.untried, &self.query)
        if arm != NO_ARM:
            return arm
        if likely(self.leader != NO_ARM) and not (
            self.query.among != NULL or self.query.excluded_count or self.query.chances != NULL
        ):
            return self.leader
        listed = list_eligible(&self.query)
        for i in range(listed):
            self.query.scores[i] = self.indices[self.query.listed[i]]
        return pick_largest_score(&self.query, listed)


cdef str place(double count, double mean, double t):
    return f"at count={count!r}, mean={mean!r}, t={t!r}"
