"""Compile every Cython module under satcore/_core."""

import os
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

NUMPY_INCLUDE = Path(numpy.get_include())
HEADERS = sorted(path.as_posix() for path in Path("include").rglob("*.h"))

# Fused multiply-adds would round differently on each processor, and change which arms tie.
if sys.platform == "win32":
    FLAGS, LIBRARIES = ["/O2", "/fp:precise"], ["npyrandom", "npymath"]
else:
    FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
    LIBRARIES = ["npyrandom", "npymath", "m"]

# For `make checked`.
CHECKED = bool(os.environ.get("SATCORE_CHECKED"))
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
if CHECKED:
    FLAGS += ["-O1", "-g1", "-fno-wrapv", *SANITIZERS]
LINK_FLAGS = SANITIZERS if CHECKED else []

BUILD_DIR = "build/checked/cython" if CHECKED else "build/cython"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": CHECKED,
    "auto_pickle": False,
    "freethreading_compatible": True,
}

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        depends=HEADERS,
        include_dirs=["include", str(NUMPY_INCLUDE)],
        library_dirs=[
            str(NUMPY_INCLUDE.parent / "lib"),
            str(NUMPY_INCLUDE.parent.parent / "random" / "lib"),
        ],
        libraries=LIBRARIES,
        extra_compile_args=FLAGS,
        extra_link_args=LINK_FLAGS,
    )
    for source in sorted(Path("satcore/_core").rglob("*.pyx"))
]

# Cython's support code for memoryviews and functions is compiled once, not into every module.
SHARED = "satcore._core._cython_support"
extensions.append(Extension(SHARED, [], extra_compile_args=FLAGS, extra_link_args=LINK_FLAGS))

# The processes that generate the C import this file again on some platforms, and must not build.
if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            extensions,
            nthreads=min(os.cpu_count() or 1, 8),
            build_dir=BUILD_DIR,
            shared_utility_qualified_name=SHARED,
            compiler_directives=DIRECTIVES,
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
