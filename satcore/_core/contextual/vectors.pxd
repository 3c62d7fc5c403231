from libc.stdint cimport int32_t


# The header says what each kernel does.
cdef extern from "satcore/vectors.h" nogil:
    enum:
        TILE "SAT_TILE"
    const double LEAST_VARIANCE "SAT_LEAST_VARIANCE"

    ctypedef struct Product "sat_product":
        double* out
        Py_ssize_t out_stride, rows, columns, terms
        const double* left
        Py_ssize_t left_stride, left_step
        const double* right
        Py_ssize_t right_stride
        bint adds, lower

    ctypedef struct Vectors "sat_vectors":
        double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil
        void dots(double* out, const double* matrix, Py_ssize_t stride, const int32_t* rows,
                  Py_ssize_t count, const double* x, Py_ssize_t width) noexcept nogil
        void add_scaled(double* y, double scale, const double* x, Py_ssize_t size) noexcept nogil
        void add_outer(double* matrix, Py_ssize_t stride, double scale, const double* u,
                       Py_ssize_t rows, const double* w, int lower) noexcept nogil
        double quadratic(const double* matrix, Py_ssize_t stride, const double* x) noexcept nogil
        bint standardise(double* out, const double* numbers, const double* centres,
                         const double* factors, const double* limits, double largest,
                         Py_ssize_t size) noexcept nogil
        void multiply(Product product) noexcept nogil
        void tile_dots(double* out, const double* base, const double* tiles, Py_ssize_t count,
                       const double* x, Py_ssize_t width) noexcept nogil
        void tile_quadratics(double* out, const double* base, const double* tiles,
                             Py_ssize_t count, const double* form, Py_ssize_t width) noexcept nogil
        void roots(double* values, Py_ssize_t count, double scale) noexcept nogil
        double largest(const double* means, const double* deviations, double z,
                       Py_ssize_t count) noexcept nogil
        int32_t list_reaching(int32_t* out, const double* means, const double* deviations, double z,
                              Py_ssize_t count, double level) noexcept nogil
        void log_logistics(double* scores, double* slopes, const double* base,
                           Py_ssize_t count) noexcept nogil
        double normal_cdfs(double* out, const double* means, const double* inverse_deviations,
                           Py_ssize_t count, double level) noexcept nogil
        double growths(double* out, const double* before, const double* after,
                       Py_ssize_t count) noexcept nogil


cdef Vectors vectors  # those of the path in use

# Zeroed memory that starts at a cache line.
cdef double* allocate(Py_ssize_t count) except NULL nogil
cdef void deallocate(double* numbers) noexcept nogil


cdef inline Py_ssize_t rounded_up(Py_ssize_t size, Py_ssize_t multiple) noexcept nogil:
    return (size + multiple - 1) // multiple * multiple


cdef inline double* in_tiles(double* tiles, Py_ssize_t width, Py_ssize_t place) noexcept nogil:
    """The first entry of the vector at that place. The others follow at steps of TILE."""
    return tiles + place // TILE * TILE * width + place % TILE
