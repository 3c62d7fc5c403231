"""Indices from numba and ctypes, given as they are."""

import copy
import ctypes
import ctypes.util
import gc
import math
import pickle
import subprocess
import sys
import weakref

import pytest

import satcore as sc
from satcore._core.rules.custom import CompiledIndex
from support import needs_posix

numba = pytest.importorskip("numba")
cfunc = numba.cfunc("float64(float64, float64, float64)")
DOUBLES = [ctypes.c_double] * 4


def ucb(count, mean, t):
    return mean + math.sqrt(2 * math.log(t) / count)


def pulls(policy):
    evaluator = sc.Evaluator(sc.BernoulliBandit([0.2, 0.5, 0.6]), 400, 6, seed=0)
    return evaluator.run({"it": policy})["it"].pulls.tolist()


def is_compiled(policy):
    return isinstance(policy._rule.options["index"], CompiledIndex)


def test_each_form_is_compiled_and_gives_the_built_in_rules_runs():
    code = cfunc(ucb)
    for index in (code, code.ctypes, numba.njit(ucb)):
        policy = copy.deepcopy(sc.IndexPolicy(3, index))
        assert is_compiled(policy)
        assert pulls(policy) == pulls(sc.UCB1(3))


def test_a_cfunc_lives_as_long_as_its_policy():
    watch = weakref.ref(code := cfunc(ucb))
    policy = sc.IndexPolicy(3, code)
    del code
    gc.collect()
    assert watch() is not None
    assert pulls(policy) == pulls(sc.UCB1(3))


def test_a_jitted_index_is_compiled_again_from_a_pickle():
    saved = pickle.dumps(sc.IndexPolicy(2, numba.njit(lambda count, mean, t: -mean)))
    code = (
        "import pickle, sys; policy = pickle.load(sys.stdin.buffer); "
        "policy.update_many([0, 1], [1, 0]); "
        "print(policy.select(), type(policy._rule.options['index']).__name__)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=saved, capture_output=True)
    assert done.stdout.split() == [b"1", b"CompiledIndex"], done.stderr


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("compile", [cfunc, numba.njit])
def test_an_error_in_numbas_code_stops_the_choice(compile):
    policy = sc.IndexPolicy(2, compile(lambda count, mean, t: 1 / (count - 2)))
    policy.update_many([0, 1, 1], [1, 1, 1])
    for _ in range(2):
        with pytest.raises(ZeroDivisionError) as caught:
            policy.select()
        assert "in the index at count=2.0" in caught.value.__notes__[0]
    policy.update(1, 1)
    assert policy.select() == 1


def test_an_index_of_zero_is_no_error():
    def greedy(count, mean, t):
        return mean

    assert pulls(sc.IndexPolicy(3, cfunc(greedy))) == pulls(sc.IndexPolicy(3, greedy))


@needs_posix
def test_a_function_of_a_library():
    fma = ctypes.CDLL(ctypes.util.find_library("m")).fma
    with pytest.raises(ValueError, match=r"must have the signature .* not c_int\(\)"):
        sc.IndexPolicy(3, fma)
    fma.restype, *fma.argtypes = DOUBLES
    policy = sc.IndexPolicy(3, fma)
    assert is_compiled(policy)
    assert pulls(policy) == pulls(sc.IndexPolicy(3, lambda count, mean, t: count * mean + t))


def test_code_that_needs_python_is_called_from_python():
    for index in (ctypes.CFUNCTYPE(*DOUBLES)(ucb), numba.jit(forceobj=True)(ucb)):
        assert not is_compiled(policy := sc.IndexPolicy(3, index))
        assert pulls(policy) == pulls(sc.UCB1(3))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: numba.cfunc("f4(f8, f8, f8)")(ucb), ValueError, r"not c_float\(c_double"),
        (lambda: numba.cfunc("f8(f8, f8, f8, voidptr)")(lambda a, b, c, d: a), ValueError, "void"),
        (lambda: numba.njit(lambda count, mean: mean), TypeError, "cannot compile the index"),
        (lambda: numba.njit(lambda count, mean, t: "high"), TypeError, "cannot compile the index"),
        (ctypes.CFUNCTYPE(*DOUBLES), ValueError, "null pointer"),
    ],
)
def test_a_wrong_signature_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        sc.IndexPolicy(3, make())


def test_satcore_does_not_import_numba():
    code = "import sys, satcore; satcore.IndexPolicy(2, max); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
