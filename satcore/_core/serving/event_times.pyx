"""Reads and checks the time at which a caller says that a reward happened."""

from datetime import datetime
from reprlib import repr as brief

import numpy as np

from cpython.float cimport PyFloat_AsDouble
from libc.math cimport INFINITY, fabs, isnan, llround

# A time may be this many seconds too early or too late, since clocks differ a little, and
# warehouses round times down to the second.
cdef double SLACK = 5
cdef double EARLIEST = -9e9  # in seconds: its microseconds are still exact in a double


cdef double seconds_of(object time) except? -1:
    """Give a time in seconds. Those of a date and time count from 1970, in UTC."""
    if isinstance(time, (datetime, np.datetime64)) and time != time:
        raise ValueError("time is missing: it is NaT")
    if isinstance(time, np.datetime64):
        return time.astype("M8[us]").astype(np.int64) / 1e6
    if not isinstance(time, datetime):
        return read_seconds(time)
    if time.utcoffset() is None:
        raise ValueError(
            f"time has no time zone, so {time} is ambiguous: give it one, as with "
            "replace(tzinfo=datetime.UTC), or tz_localize('UTC') in pandas"
        )
    return time.timestamp()


cdef double read_seconds(object time) except? -1:
    if type(time) is float or not isinstance(
        time, (bool, np.bool_, np.timedelta64, np.complexfloating, np.ndarray, str, bytes)
    ):
        try:
            return PyFloat_AsDouble(time)
        except OverflowError:
            return INFINITY
        except TypeError:
            pass
    raise TypeError(
        f"time must be seconds, as Decision.time is, or a datetime, not {type(time).__name__}: "
        f"{brief(time)}"
    )


cdef inline double slack_of(int64_t offset) noexcept:
    """Allow for the worker's own error too, since the time may be from a clock that was right."""
    return SLACK + fabs(offset / 1e6)


cdef int64_t checked_against_clock(double seconds, int64_t reading, int64_t offset) except? -1:
    """Give a time in the deployment's microseconds, and no later than now.

    `reading` is now on the worker's clock, and `offset` leads from that to the deployment's.
    """
    cdef double ahead = seconds - reading / 1e6
    if isnan(seconds):
        raise ValueError("time is missing: it is NaN")
    if ahead > slack_of(offset):
        raise ValueError(
            f"time is in the future, by {ahead:,.1f} s: check its time zone, and that a number is "
            "in seconds"
        )
    return min(llround(max(seconds, EARLIEST) * 1e6), reading) + offset


cdef int64_t checked_against_decision(int64_t time, int64_t decided, int64_t offset) except? -1:
    """Give a time that is no earlier than its decision. Both are the deployment's."""
    cdef double early = (<double>decided - time) / 1e6
    if early > slack_of(offset):
        raise ValueError(
            f"time is before its decision, by {early:,.1f} s: check its time zone, and that it "
            "belongs to this ticket"
        )
    return max(time, decided)
