"""Adds many sites to the shared sums of a model with items.

The shared features are a context times an item. So each entry of their outer product is two entries
of the context times two of the item, and only about a quarter of the entries differ. The contexts
of one arm's consecutive terms are summed first, and many arms are then added in one product of
matrices.

The sum lives in the model's scratch memory, past the part that one arm's update or solving uses.
"""

from libc.string cimport memset

from satcore._core.contextual.algebra cimport solving_room
from satcore._core.contextual.model cimport Shape, read_item
from satcore._core.contextual.vectors cimport Product, rounded_up, vectors
from satcore._core.structures cimport NO_ARM


cdef enum:
    FEWEST_TERMS = 16  # fewer do not repay the cost of spreading the sums over the matrix
    FEWEST_WAITING = 8
    MOST_WAITING = 128  # so that a panel of the product stays in the fastest cache


cdef inline Py_ssize_t twos(Py_ssize_t size) noexcept nogil:
    return size * (size + 1) // 2


cdef inline Py_ssize_t place_of(Py_ssize_t low, Py_ssize_t high, Py_ssize_t size) noexcept nogil:
    """The place of two entries' product. Those with the constant come first, in their own order."""
    return low * size - twos(low) + high


cdef Products start_products(Model model, double* gram, double* moments,
                             Py_ssize_t terms) noexcept nogil:
    """Start a sum of about that many terms."""
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t stride = max(shape.shared_stride, shape.own_stride)
    cdef Products products = Products(
        gram, moments, model.scratch + 6 * stride, NULL, NULL, NULL,
        twos(shape.context) + shape.context, rounded_up(twos(shape.item), 8), 0, 0, False, NO_ARM,
    )
    cdef Py_ssize_t size = products.context_width * products.item_width
    cdef Py_ssize_t each = products.context_width + products.item_width
    cdef Py_ssize_t free = solving_room(stride) - size
    if shape.item and terms >= FEWEST_TERMS and FEWEST_WAITING * each <= free:
        products.room = min(free // each, <Py_ssize_t>MOST_WAITING)
        products.sums = model.scratch + 8 * stride
        products.items = products.sums + size
        products.contexts = products.items + products.room * products.item_width
    return products


cdef void add_product(Products* products, Model model, Arm arm, double precision, double moment,
                      const double* link) noexcept nogil:
    """Add a site for the features that an arm makes of these linking entries."""
    cdef Shape* shape = &model.shape
    cdef double* features = products.features
    cdef Py_ssize_t i, stride = shape.shared_stride
    if shape.pair or not products.room:
        model.expand(features, link, arm)
    if not products.room:
        vectors.add_outer(products.gram, stride, precision, features, shape.shared, features, True)
        vectors.add_scaled(products.moments, moment, features, stride)
        return
    for i in range(shape.products, shape.shared):
        vectors.add_scaled(products.gram + i * stride, precision * features[i], features, i + 1)
        products.moments[i] += moment * features[i]
    if arm != products.latest:
        admit(products, model, arm)
    cdef double* context = products.contexts + (products.waiting - 1) * products.context_width
    add_twos(context, precision, link, shape.context)
    vectors.add_scaled(context + twos(shape.context), moment, link, shape.context)


cdef inline void add_twos(double* out, double scale, const double* entries,
                          Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t low, high
    cdef double factor
    for low in range(size):
        factor = scale * entries[low]
        for high in range(low, size):
            out[high] += factor * entries[high]
        out += size - low - 1


cdef void admit(Products* products, Model model, Arm arm) noexcept nogil:
    if products.waiting == products.room:
        add_waiting(products)
    cdef double* item = products.items + products.waiting * products.item_width
    memset(item, 0, 8 * products.item_width)
    memset(products.contexts + products.waiting * products.context_width, 0,
           8 * products.context_width)
    read_item(model, arm, products.features, 1)
    add_twos(item, 1, products.features, model.shape.item)
    products.waiting, products.latest = products.waiting + 1, arm


cdef void add_waiting(Products* products) noexcept nogil:
    vectors.multiply(Product(
        products.sums, products.item_width, products.context_width, products.item_width,
        products.waiting, products.contexts, 1, products.context_width, products.items,
        products.item_width, products.has_sums, False,
    ))
    products.waiting, products.has_sums = 0, True


cdef void finish_products(Products* products, Model model) noexcept nogil:
    """Spread the sums over the matrix."""
    if not products.waiting:
        return
    add_waiting(products)
    cdef Py_ssize_t a, b, i, j, context = model.shape.context, item = model.shape.item
    cdef const double* sums
    cdef double* row
    for a in range(context):
        sums = products.sums + (twos(context) + a) * products.item_width
        vectors.add_scaled(products.moments + a * item, 1, sums, item)
        for i in range(item):
            for b in range(a + 1):
                sums = products.sums + place_of(b, a, context) * products.item_width
                row = products.gram + (a * item + i) * model.shape.shared_stride + b * item
                for j in range(i):
                    row[j] += sums[place_of(j, i, item)]
                sums += place_of(i, 0, item)
                for j in range(i, item if b < a else i + 1):
                    row[j] += sums[j]
