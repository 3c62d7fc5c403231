from satcore._core.contextual.model cimport Model


cdef Model grown(Model model, const Py_ssize_t[::1] context_places, Py_ssize_t context,
                 const Py_ssize_t[::1] item_places, Py_ssize_t item)
