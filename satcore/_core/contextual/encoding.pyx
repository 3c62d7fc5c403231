"""Turns a context, as a caller gives it, into the numbers that a model reads.

A context may be personal data, so no message repeats a value: it names the feature and the type.
"""

import json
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

from satcore._core.contextual.projection cimport Projection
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


cpdef str folded(str text):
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


cpdef bint is_vector(object value) except -1:
    return hasattr(value, "__len__") and not isinstance(value, (str, bytes))


def plain_value(value):
    """Give a value that has been encoded as JSON and CSV can hold it. A missing one is None.

    A vector is the text of a JSON list.
    """
    if is_missing(value):
        return None
    if isinstance(value, str):
        return str.__str__(value)
    if is_vector(value):
        return json.dumps(np.asarray(value, float).tolist())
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

    A vector becomes its clipped entries along some directions. `fields` has a `Field` for each
    name. Columns that none of them fills are 0.
    """

    def __cinit__(self, fields, Py_ssize_t width, str subject not None):
        fields = tuple(fields)
        self.names, self.width, self.subject = tuple([f.name for f in fields]), width, subject
        self.places, self.last_keys = {n: i for i, n in enumerate(self.names)}, list(self.names)
        if len(self.places) != len(fields) or width < 1:
            raise ValueError("each feature needs a name of its own")
        self.categories = [None if f.categories is None else dict(f.categories) for f in fields]
        self.projections = [f.projection for f in fields]
        self.starts = np.array([f.column for f in fields], np.intp)
        self.parts = np.array([f.part for f in fields], np.intp)
        self.centres = np.array([f.centre for f in fields], float)
        self.factors = 1 / np.array([f.scale for f in fields], float)
        self.limits = np.fmin(np.array([f.limit for f in fields], float), LARGEST_ENTRY)
        self.is_number = bytes([f.categories is None and f.projection is None for f in fields])
        self.all_numbers = all(self.is_number) and np.array_equal(self.starts, range(1, width))
        self.has_vectors = any(self.projections)
        self.spellings = [None if each is None else spellings_of(each) for each in self.categories]
        blanks = np.array([each is not None for each in self.categories], float)
        cdef Py_ssize_t place
        cdef Projection projection
        for place, field in enumerate(fields):
            projection, columns = self.projections[place], [self.starts[place]]
            columns += (self.categories[place] or {}).values()
            if projection is not None:
                columns.append(self.starts[place] + projection.width - 1)
            if not 0 < min(columns) <= max(columns) < width or not (
                -1 <= self.parts[place] < (0 if projection is None else projection.size)
            ):
                raise ValueError(f"the feature {field.name!r} does not fit its columns")
            if field.fill is not None:
                entry = (field.fill - self.centres[place]) * self.factors[place]
                blanks[place] = min(max(entry, -self.limits[place]), self.limits[place])
        self.blanks, self.any_blanks = blanks, blanks.any()
        if self.has_vectors and len(set(self.projections)) == 1:
            self.whole = self.projections[0]

    cdef list encode(self, object context, double* out):
        cdef Py_ssize_t feature = 0, size = len(self.names)
        cdef list unknown = None
        if self.all_numbers and holds_doubles(context, 1) and rows_of(context) == size and (
            self.encode_numbers(entries_of(context), out)
        ):
            return None
        out[0] = 1
        memset(out + 1, 0, (self.width + 3) * sizeof(double))
        if self.whole is not None and isinstance(context, np.ndarray) and context.dtype != object:
            (<Projection>self.whole).add(context, out + self.starts[0])
        elif type(context) is not dict and not hasattr(context, "keys"):
            for value in self.in_order(context):
                unknown = self.put(feature, value, out, unknown)
                feature += 1
        else:
            for feature in range(size if self.any_blanks else 0):
                out[self.starts[feature]] = self.blanks[feature]
            unknown = self.put_all(context if type(context) is dict else dict(context), out)
        if self.has_vectors:
            self.clip_vectors(out)
        return unknown

    cdef inline bint encode_numbers(self, const double* numbers, double* out) noexcept nogil:
        """Encode a context of plain numbers, unless one of them is missing or out of range."""
        cdef Py_ssize_t size = self.width - 1
        out[0] = 1
        memset(out + self.width, 0, 4 * sizeof(double))
        return not size or vectors.standardise(out + 1, numbers, &self.centres[0], &self.factors[0],
                                               &self.limits[0], LARGEST_ENTRY, size)

    cdef list put_all(self, dict context, double* out):
        """Write a dict's values. Most requests have the last one's keys, as the same objects."""
        cdef Py_ssize_t feature = -1, position = 0, size = len(self.names)
        cdef PyObject* key
        cdef PyObject* value
        cdef double entry
        cdef list unknown = None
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
                unknown = self.put(feature, given, out, unknown)
        return unknown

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
        if size == 1 and self.has_vectors and len(context) and not (
            is_vector(context[0]) or context[0] is None
        ):
            return [context]  # The only feature is a vector, and this is that vector.
        values = context[:size + 1].tolist() if is_array else list(context[:size + 1])
        if len(values) != size:
            where = f"it lacks {self.names[len(values)]!r}" if len(values) < size else (
                f"the last feature is {self.names[size - 1]!r}" if size else "there are no features"
            )
            raise ValueError(f"{self.subject} needs {size} values, but has {len(context)}: {where}")
        return values

    def copy_of(self, context):
        """Copy a context that has been encoded, so that its caller may change or reuse it."""
        if not hasattr(context, "keys"):
            values = self.in_order(context)
            return [copy_of(each) for each in values] if self.has_vectors else values
        if self.has_vectors:
            return {name: copy_of(value) for name, value in dict(context).items()}
        return dict(context)

    cdef list put(self, Py_ssize_t feature, object value, double* out, list unknown):
        """Write one value. It gives `unknown`, with the value's category if that is unknown."""
        if self.categories[feature] is None:
            if self.is_number[feature] or self.parts[feature] >= 0:
                self.put_number(feature, PyFloat_AS_DOUBLE(value) if type(value) is float else (
                    number_of(value, self.names[feature])
                ), out)
            elif not is_missing(value):
                (<Projection>self.projections[feature]).add(value, out + self.starts[feature])
            return unknown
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
            if column is None:
                unknown = [*(unknown or ()), (self.names[feature], category)]
        out[self.starts[feature]] = column is None
        if column is not None:
            out[<Py_ssize_t>column] = 1
        return unknown

    cdef inline int put_number(self, Py_ssize_t feature, double value, double* out) except -1:
        if self.parts[feature] >= 0:
            return (<Projection>self.projections[feature]).add_part(
                self.parts[feature], value, out + self.starts[feature]
            )
        cdef double entry = (value - self.centres[feature]) * self.factors[feature]
        if isnan(value):
            entry = self.blanks[feature]
        elif not fabs(entry) <= LARGEST_ENTRY:
            limit = "finite"
            if isfinite(value):
                limit = f"within {LARGEST_ENTRY:g} scales of its centre"
            raise ValueError(f"the feature {self.names[feature]!r} must be {limit}")
        out[self.starts[feature]] = min(max(entry, -self.limits[feature]), self.limits[feature])
        return 0

    cdef void clip_vectors(self, double* out) noexcept:
        cdef Py_ssize_t j, feature = 0
        cdef double limit
        cdef double* entries
        cdef Projection projection
        while feature < len(self.names):
            projection, limit = self.projections[feature], self.limits[feature]
            entries = out + self.starts[feature]
            for j in range(0 if projection is None else projection.width):
                entries[j] = min(max(entries[j], -limit), limit)
            feature += projection.size if self.parts[feature] == 0 else 1

    def encode_one(self, context):
        entries = np.empty(self.width + 4)
        cdef double[::1] view = entries
        self.encode(context, &view[0])
        return entries[:self.width]

    def unknown_in(self, context):
        """List the features' names and the categories of a context that are taken for "other"."""
        cdef double[::1] entries = np.empty(self.width + 4)
        return self.encode(context, &entries[0]) or []

    def encode_columns(self, columns, double[:, ::1] rows not None, Py_ssize_t first_row):
        """Write each feature's column of values into rows of zeros.

        It counts the unknown categories, by feature and category. A bad row is named, counted from
        `first_row`.
        """
        cdef Py_ssize_t feature, row = 0
        cdef dict counts = {}
        cdef list unknown
        cdef bint plain
        columns = tuple(columns)
        if len(columns) != len(self.names) or rows.shape[1] < self.width or any(
            [len(values) != rows.shape[0] for values in columns]
        ):
            raise ValueError("the columns do not fit the rows")
        try:
            for feature, values in enumerate(columns):
                plain = (self.is_number[feature] or self.parts[feature] >= 0) and (
                    holds_doubles(values, 1)
                )
                for row in range(rows.shape[0]):
                    if plain:
                        self.put_number(feature, entries_of(values)[row], &rows[row, 0])
                        continue
                    unknown = self.put(feature, values[row], &rows[row, 0], None)
                    if unknown is not None:
                        counts[unknown[0]] = counts.get(unknown[0], 0) + 1
                    PyErr_CheckSignals()
                PyErr_CheckSignals()
        except (TypeError, ValueError) as error:
            raise type(error)(f"row {first_row + row}: {error}") from None
        for row in range(rows.shape[0]):
            rows[row, 0] = 1
            if self.has_vectors:
                self.clip_vectors(&rows[row, 0])
        return counts


cdef object copy_of(object value):
    return np.array(value, float) if is_vector(value) else value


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
