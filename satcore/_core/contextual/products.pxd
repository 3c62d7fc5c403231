from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport Arm


# Sums of shared features and of their outer products, on their way into `moments` and into the
# lower triangle of `gram`.
ctypedef struct Products:
    double* gram
    double* moments
    double* features  # room for those of one term
    double* contexts  # by waiting arm: the products of two entries of a context, then its moments
    double* items     # by waiting arm: the products of two entries of an item
    double* sums      # by the numbers of `contexts`, and then by those of `items`
    Py_ssize_t context_width, item_width
    Py_ssize_t room     # the arms that can wait, or 0 if each term is added at once
    Py_ssize_t waiting
    bint has_sums
    Arm latest


cdef Products start_products(Model model, double* gram, double* moments,
                             Py_ssize_t terms) noexcept nogil
cdef void add_product(Products* products, Model model, Arm arm, double precision, double moment,
                      const double* link) noexcept nogil
cdef void finish_products(Products* products, Model model) noexcept nogil
