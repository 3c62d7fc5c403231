from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport Arm


# A sum of outer products of shared features, on its way into the lower triangle of `gram`.
ctypedef struct Products:
    double* gram
    double* features  # those of the latest term
    double* sums      # by two entries of a context, and then by two of an item
    double* contexts  # by two entries of a context, and then by waiting arm
    double* items     # in tiles: by two entries of an item, a vector over the waiting arms
    Py_ssize_t context_twos, item_twos
    Py_ssize_t room     # the arms that can wait, or 0 if each term is added at once
    Py_ssize_t waiting
    Arm latest


cdef Products start_products(Model model, double* gram, Py_ssize_t terms) noexcept nogil
cdef void add_product(Products* products, Model model, Arm arm, double scale,
                      const double* link) noexcept nogil
cdef void finish_products(Products* products, Model model) noexcept nogil
