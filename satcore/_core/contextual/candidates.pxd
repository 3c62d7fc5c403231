from satcore._core.contextual.model cimport Model
from satcore._core.contextual.scores cimport Scores
from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.selection.eligibility cimport Eligibility


cdef int open_candidates(Scores scores, Eligibility* eligible, Model model, Catalogue catalogue,
                         const double* context, list among, list exclude, object pairs,
                         bint strict) except -1
