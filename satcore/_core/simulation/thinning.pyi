# Only other Cython modules can reach this one.
