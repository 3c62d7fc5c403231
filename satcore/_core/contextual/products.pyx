"""Adds up many outer products of the shared features of a model with items.

Those features are a context times an item. So each entry of an outer product is two entries of the
context times two of the item, and only about a quarter of the entries differ. The contexts of one
arm's consecutive terms are summed first, and many arms are then added in one product of matrices.

The sum lives in the model's scratch memory, past the part that one arm's update or solving uses.
"""

from libc.string cimport memset

from satcore._core.contextual.algebra cimport solving_room
from satcore._core.contextual.model cimport Shape
from satcore._core.contextual.vectors cimport TILE, in_tiles, rounded_up, vectors
from satcore._core.structures cimport NO_ARM


cdef enum:
    FEWEST_TERMS = 64  # fewer do not repay the cost of spreading the sums over the matrix
    FEWEST_WAITING = 8
    MOST_WAITING = 64  # so that a tile stays in the fastest cache


cdef Products start_products(Model model, double* gram, Py_ssize_t terms) noexcept nogil:
    """Start a sum of about that many terms."""
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t stride = max(shape.shared_stride, shape.own_stride)
    cdef Py_ssize_t free = solving_room(stride)
    cdef Products products = Products(
        gram, model.scratch + 7 * stride, NULL, NULL, NULL, 0, 0, 0, 0, NO_ARM
    )
    products.context_twos = shape.context * (shape.context + 1) // 2
    products.item_twos = rounded_up(shape.item * (shape.item + 1) // 2, TILE)
    cdef Py_ssize_t size = products.context_twos * products.item_twos
    cdef Py_ssize_t each = products.context_twos + products.item_twos
    if shape.item and terms >= FEWEST_TERMS and size + FEWEST_WAITING * each <= free:
        products.room = min((free - size) // each, <Py_ssize_t>MOST_WAITING)
        products.sums = products.features + stride
        products.items = products.sums + size
        products.contexts = products.items + products.room * products.item_twos
        memset(products.sums, 0, (size + products.room * each) * sizeof(double))
    return products


cdef void add_product(Products* products, Model model, Arm arm, double scale,
                      const double* link) noexcept nogil:
    """Add `scale` times the outer product of the features that an arm makes of these entries."""
    cdef Shape* shape = &model.shape
    cdef double* features = products.features
    cdef Py_ssize_t i, j, room = products.room, stride = shape.shared_stride
    model.expand(features, link, arm)
    if not scale:
        return
    if not room:
        vectors.add_outer(products.gram, stride, scale, features, shape.shared, features, True)
        return
    for i in range(shape.products, shape.shared):
        vectors.add_scaled(products.gram + i * stride, scale * features[i], features, i + 1)
    if arm != products.latest:
        admit(products, model, arm)
    cdef double* entry = products.contexts + products.waiting - 1
    cdef double factor
    for i in range(shape.context):
        factor = scale * link[i]
        for j in range(i + 1):
            entry[0] += factor * link[j]
            entry += room


cdef void admit(Products* products, Model model, Arm arm) noexcept nogil:
    if products.waiting == products.room:
        add_waiting(products)
    cdef const double* item = in_tiles(model.tiles, model.shape.item, arm)
    cdef double* tiles = products.items + products.waiting * TILE
    cdef size_t two = 0, step = products.room * TILE
    cdef Py_ssize_t i, j
    for i in range(model.shape.item):
        for j in range(i + 1):
            tiles[two // TILE * step + two % TILE] = item[i * TILE] * item[j * TILE]
            two += 1
    products.waiting, products.latest = products.waiting + 1, arm


cdef void add_waiting(Products* products) noexcept nogil:
    cdef Py_ssize_t tile, two, room = products.room
    cdef double* sums
    for tile in range(products.item_twos // TILE):
        for two in range(products.context_twos):
            sums = products.sums + two * products.item_twos + tile * TILE
            vectors.tile_dots(sums, sums, products.items + tile * TILE * room, TILE,
                              products.contexts + two * room, products.waiting)
    memset(products.contexts, 0, products.context_twos * room * sizeof(double))
    products.waiting = 0


cdef void finish_products(Products* products, Model model) noexcept nogil:
    """Spread the sums over the matrix."""
    if not products.waiting:
        return
    add_waiting(products)
    cdef Py_ssize_t a, b, i, j, item = model.shape.item
    cdef const double* sums = products.sums
    cdef double* row
    for a in range(model.shape.context):
        for b in range(a + 1):
            for i in range(item):
                row = products.gram + (a * item + i) * model.shape.shared_stride + b * item
                for j in range(item if b < a else i + 1):
                    row[j] += sums[max(i, j) * (max(i, j) + 1) // 2 + min(i, j)]
            sums += products.item_twos
