"""Turns a context, as a caller gives it, into the numbers that a model reads.

A context may be personal data, so no message repeats a value: it names the feature and the type.
"""

import unicodedata
from reprlib import repr as brief

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_AsDouble, PyFloat_CheckExact
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan
from libc.string cimport memset

from satcore._core.contextual.vectors cimport vectors

cnp.import_array()

LARGEST_ENTRY = 1e12
cdef dict TRUTHS = {"1": "true", "true": "1", "0": "false", "false": "0"}


cpdef bint is_missing(object value) except -1:
    """Tell whether a value is None, NaN, pandas's NA or blank text."""
    if isinstance(value, str):
        return not str.strip(value)
    if isinstance(value, (float, np.floating)):
        return value != value
    return value is None or type(value).__name__ == "NAType"


cpdef str category_of(object value):
    """Give a category's one spelling, in which 7, 7.0 and "7" agree; or None for no category."""
    if isinstance(value, str):
        text = str.strip(value)
        return text if text.isascii() else unicodedata.normalize("NFC", text)
    if isinstance(value, (int, np.integer, np.bool_)):
        return str(int(value))
    if isinstance(value, (float, np.floating)) and isfinite(value):
        return str(int(value)) if value == int(value) else repr(float(value))
    return None


cdef inline str folded(str text):
    """Give the spelling that texts share if they differ only in case or width."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


cdef dict spellings_of(dict columns):
    """Give the column of each folded text that can mean only one of these categories.

    Files write the category 7 as 7.0, and 1 as True.
    """
    cdef dict spellings = {}
    for category, column in columns.items():
        text = folded(category)
        spellings[text] = None if text in spellings else column
    for text, column in list(spellings.items()):
        if text.removeprefix("-").isdecimal():
            spellings.setdefault(f"{text}.0", column)
        if text in TRUTHS:
            spellings.setdefault(TRUTHS[text], column)
    return spellings


cpdef str type_of(object value):
    """Say what a refused value is, without repeating it."""
    if isinstance(value, (float, np.floating)) and not isfinite(value):
        return "an infinite number"
    return f"a value of type {type(value).__name__}"


cpdef double number_of(object value, str name) except? -1:
    """Give a feature's number, which is NaN if it is missing."""
    if type(value) is not int and is_missing(value):
        return NAN
    try:
        if type(value) is int or not isinstance(value, (str, np.complexfloating, np.ndarray)):
            return PyFloat_AsDouble(value)
    except OverflowError:
        return INFINITY
    except TypeError:
        pass
    raise TypeError(f"the feature {name!r} must be a number, not {type_of(value)}")


def plain_value(value):
    """Give a value that has been encoded as JSON and CSV can hold it. A missing one is None."""
    if is_missing(value):
        return None
    if isinstance(value, str):
        return str.__str__(value)
    return int(value) if isinstance(value, (int, np.integer, np.bool_)) else float(value)


cdef inline bint holds_doubles(object array, int dimensions) noexcept:
    return (
        cnp.PyArray_CheckExact(array)
        and cnp.PyArray_NDIM(<cnp.ndarray>array) == dimensions
        and cnp.PyArray_TYPE(<cnp.ndarray>array) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array)
    )


cdef const double* entries_of(object array) noexcept:
    if array is None:
        return NULL
    return <const double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef Py_ssize_t rows_of(object array) noexcept:
    return cnp.PyArray_DIM(<cnp.ndarray>array, 0)


@cython.final
cdef class Encoder:
    """A number becomes one centred, scaled and clipped entry, and a category a 1 among zeros.

    `fills` has the number that a missing one stands for, or None for its centre.
    """

    def __cinit__(self, tuple names not None, centres, scales, limits, fills, categories,
                  str subject not None):
        self.names, self.subject, self.categories, self.width = names, subject, [], 1
        self.places = {name: i for i, name in enumerate(names)}
        self.centres, self.factors = np.array(centres, float), 1 / np.array(scales, float)
        self.limits, starts = np.fmin(np.array(limits, float), LARGEST_ENTRY), []
        for levels in categories:
            starts.append(self.width)
            self.categories.append(None if levels is None else {
                level: self.width + 1 + i for i, level in enumerate(levels)
            })
            self.width += 1 if levels is None else 1 + len(self.categories[len(starts) - 1])
            if levels is not None and len(levels) != len(self.categories[len(starts) - 1]):
                raise ValueError("a category is repeated")
        if set(map(len, (self.places, starts, centres, scales, limits, fills))) != {len(names)}:
            raise ValueError("each feature needs a name of its own, a centre and a scale")
        self.starts = np.array(starts, np.intp)
        self.is_number = bytes([levels is None for levels in self.categories])
        self.all_numbers, self.last_keys = all(self.is_number), list(names)
        self.spellings = [None if each is None else spellings_of(each) for each in self.categories]
        blanks = np.array([levels is not None for levels in self.categories], float)
        cdef Py_ssize_t place
        for place, fill in enumerate(fills):
            if fill is not None:
                entry = (fill - self.centres[place]) * self.factors[place]
                blanks[place] = min(max(entry, -self.limits[place]), self.limits[place])
        self.blanks, self.any_blanks = blanks, blanks.any()

    cdef int encode(self, object context, double* out) except -1:
        cdef Py_ssize_t feature = 0, size = len(self.names)
        cdef const double* numbers
        out[0] = 1
        memset(out + self.width, 0, 4 * sizeof(double))
        if self.all_numbers and holds_doubles(context, 1) and rows_of(context) == size and size:
            numbers = entries_of(context)
            scale_all(out + 1, numbers, &self.centres[0], &self.factors[0], size)
            if vectors.dot(out, out, self.width) < LARGEST_ENTRY * LARGEST_ENTRY:
                clip_all(out + 1, &self.limits[0], size)
                return 0
        memset(out + 1, 0, (self.width - 1) * sizeof(double))
        if type(context) is not dict and not hasattr(context, "keys"):
            for value in self.in_order(context):
                self.put(feature, value, out)
                feature += 1
            return 0
        for feature in range(size if self.any_blanks else 0):
            out[self.starts[feature]] = self.blanks[feature]
        return self.put_all(context if type(context) is dict else dict(context), out)

    cdef int put_all(self, dict context, double* out) except -1:
        """Write a dict's values. Most requests have the last one's keys, as the same objects."""
        cdef Py_ssize_t feature = -1, position = 0, size = len(self.names)
        cdef PyObject* key
        cdef PyObject* value
        cdef double entry
        with cython.critical_section(context):
            while PyDict_Next(context, &position, &key, &value):
                feature += 1
                if feature < size and key == PyList_GET_ITEM(self.last_keys, feature):
                    if PyFloat_CheckExact(<object>value) and self.is_number[feature]:
                        entry = PyFloat_AS_DOUBLE(<object>value) - self.centres[feature]
                        entry *= self.factors[feature]
                        if fabs(entry) <= self.limits[feature]:
                            out[self.starts[feature]] = entry
                            continue
                name, given = <object>key, <object>value  # owned, since the caller's code may run
                if feature >= size or name is not self.last_keys[feature]:
                    feature = self.place_of(name)
                    if type(name) is str:
                        self.last_keys[feature] = name
                self.put(feature, given, out)
        return 0

    cpdef Py_ssize_t place_of(self, name) except -1:
        place = self.places.get(name)
        if place is None:
            known = ", ".join(map(repr, self.names[:20])) + (", ..." * (len(self.names) > 20))
            raise ValueError(
                f"{self.subject} has the unknown feature {brief(name)}; "
                f"{'the features are ' + known if known else 'there are no features'}"
            )
        return place

    def in_order(self, context):
        """List the values of a context that is no mapping. A named tuple's go by their names."""
        if context is None and not self.names:
            return []
        if isinstance(context, tuple) and set(getattr(context, "_fields", ())) & set(self.names):
            by_name = context._asdict()
            for name in by_name:
                self.place_of(name)
            return [by_name.get(name) for name in self.names]
        is_array = isinstance(context, np.ndarray)
        if not (context.ndim == 1 if is_array else isinstance(context, (list, tuple))):
            given = f"an array of shape {context.shape}" if is_array else type_of(context)
            raise TypeError(f"{self.subject} must be a mapping or a 1-D array, not {given}")
        cdef Py_ssize_t size = len(self.names)
        values = context[:size + 1].tolist() if is_array else list(context[:size + 1])
        if len(values) != size:
            where = f"it lacks {self.names[len(values)]!r}" if len(values) < size else (
                f"the last feature is {self.names[size - 1]!r}" if size else "there are no features"
            )
            raise ValueError(f"{self.subject} needs {size} values, but has {len(context)}: {where}")
        return values

    cdef int put(self, Py_ssize_t feature, object value, double* out) except -1:
        if self.categories[feature] is None:
            if type(value) is float:
                return self.put_number(feature, PyFloat_AS_DOUBLE(value), out)
            return self.put_number(feature, number_of(value, self.names[feature]), out)
        cdef dict columns = self.categories[feature]
        column = columns.get(value) if type(value) is str else None
        if column is None and not is_missing(value):
            category = category_of(value)
            if category is None:
                raise TypeError(
                    f"the feature {self.names[feature]!r} must be text or a finite number, "
                    f"not {type_of(value)}"
                )
            column = columns.get(category)
            if column is None:
                column = (<dict>self.spellings[feature]).get(folded(category))
        out[self.starts[feature]] = column is None
        if column is not None:
            out[<Py_ssize_t>column] = 1
        return 0

    cdef inline int put_number(self, Py_ssize_t feature, double value, double* out) except -1:
        cdef double entry = (value - self.centres[feature]) * self.factors[feature]
        if isnan(value):
            entry = self.blanks[feature]
        elif not fabs(entry) <= LARGEST_ENTRY:
            limit = "finite"
            if isfinite(value):
                limit = f"within {LARGEST_ENTRY:g} scales of its centre"
            raise ValueError(f"the feature {self.names[feature]!r} must be {limit}")
        clip_all(&entry, &self.limits[feature], 1)
        out[self.starts[feature]] = entry
        return 0

    def encode_one(self, context):
        entries = np.empty(self.width + 4)
        cdef double[::1] view = entries
        self.encode(context, &view[0])
        return entries[:self.width]

    def encode_column(self, Py_ssize_t feature, values, double[:, ::1] rows not None):
        """Write one feature's entries into rows of zeros. A bad row is named, counted from 0."""
        cdef Py_ssize_t row = 0
        if not 0 <= feature < len(self.names) or len(values) != rows.shape[0] or (
            rows.shape[1] < self.width
        ):
            raise ValueError("the column does not fit the rows")
        cdef bint plain = self.categories[feature] is None and holds_doubles(values, 1)
        try:
            for row in range(rows.shape[0]):
                if plain:
                    self.put_number(feature, entries_of(values)[row], &rows[row, 0])
                else:
                    self.put(feature, values[row], &rows[row, 0])
                    PyErr_CheckSignals()
        except (TypeError, ValueError) as error:
            raise type(error)(f"row {row}: {error}") from None


cdef inline void scale_all(double* out, const double* numbers, const double* centres,
                           const double* factors, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = (numbers[i] - centres[i]) * factors[i]


cdef inline void clip_all(double* entries, const double* limits, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i
    for i in range(size):
        entries[i] = min(max(entries[i], -limits[i]), limits[i])


cdef object read_pairs_of(object pairs, Py_ssize_t width, object among):
    """Read a row of pair features for each arm of `among`, which is as the caller gave it."""
    if pairs is not None and isinstance(among, (set, frozenset)):
        raise TypeError("among must be a list, not a set, since its order names the rows of pairs")
    return read_pairs(pairs, width, 2)


cdef object read_pairs(object pairs, Py_ssize_t width, int dimensions):
    """Check pair features, and give them as an array of doubles. A NaN is missing, and becomes 0.

    With two dimensions there is a row for each candidate. Without pair features it gives None.
    """
    if pairs is None and not width:
        return None
    cdef Py_ssize_t size
    if width and holds_doubles(pairs, dimensions) and (
        cnp.PyArray_DIM(<cnp.ndarray>pairs, dimensions - 1) == width
    ):
        size = cnp.PyArray_SIZE(<cnp.ndarray>pairs)
        if vectors.dot(entries_of(pairs), entries_of(pairs), size) < LARGEST_ENTRY * LARGEST_ENTRY:
            return pairs
    return checked_pairs(pairs, width, dimensions)


def checked_pairs(pairs, Py_ssize_t width, int dimensions):
    name = "pairs" if dimensions == 2 else "pair"
    if not width:
        raise ValueError(f"{name} is given, but the policy has no pair_features")
    if pairs is None:
        raise ValueError(f"the policy has {width} pair_features, so it needs {name}")
    given = np.asarray(pairs)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of numbers, not of type {given.dtype.name}")
    if given.ndim != dimensions or given.shape[dimensions - 1] != width:
        rows = "rows of " * (dimensions == 2)
        raise ValueError(f"{name} must be {rows}{width} numbers, but its shape is {given.shape}")
    numbers = np.array(given, float, order="C")
    too_large = np.abs(numbers) > LARGEST_ENTRY
    if too_large.any():
        index = np.argwhere(too_large)[0].tolist()
        raise ValueError(f"{name}{index} must be finite and within {LARGEST_ENTRY:g} of 0")
    return np.nan_to_num(numbers, copy=False)
