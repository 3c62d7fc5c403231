"""The cheapest traffic without a context: a policy whose selections count as requests.

The compiled loops of a simulation or a replay ask the kernel itself, so their choices do not count.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from satcore._core.routing.kernel cimport CheapestKernel
from satcore._core.selection.policy cimport PolicyCore, make_ready, require_started


cdef class PlainRouterCore(PolicyCore):
    def select(self, *, among=None, exclude=None):
        """Choose one arm, and count that as a request.

        Its grade may come late, out of order or never. `among` limits the choice to those arms,
        and `exclude` rules arms out.
        """
        return select_one(self, among, exclude, True)

    def _select_many(self, Py_ssize_t size):
        cdef list picks = []
        require_started(self)
        while len(picks) < size:
            PyErr_CheckSignals()
            picks.append(select_one(self, None, None, len(picks) == size - 1))
        return picks

    def _withdraw_selection(self):
        """Take back a selection that was not served."""
        cdef CheapestKernel kernel = kernel_of(self)
        with cython.critical_section(self):
            kernel.withdraw_selection()


cdef inline CheapestKernel kernel_of(PolicyCore policy):
    require_started(policy)
    return <CheapestKernel?>policy.kernel


cdef inline object select_one(PolicyCore policy, object among, object exclude, bint ends_batch):
    cdef CheapestKernel kernel = kernel_of(policy)
    with cython.critical_section(policy):
        if among is None and exclude is None:
            make_ready(policy)
            policy.recent = kernel.choose()
        else:
            policy.slate_in(NULL, 1, among, exclude)
        kernel.count_selection(policy.recent, ends_batch)
        return policy.catalogue.labels[policy.recent]
