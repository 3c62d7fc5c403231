PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

COMPILED := $(wildcard include/satcore/*.h $(foreach dir,satcore/_core satcore/_core/*,$(dir)/*.pyx $(dir)/*.pxd)) setup.py
STANDARD_MEANS := 0,.05,.1,.15,.2,.25,.3,.35,.4,.45,.5,.55,.6,.65,.7,.75,.8,.85,.9,.95

CHECKED_PYTHON = PYTHONPATH=build/checked/lib PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$(shell $(CC) -print-file-name=libasan.so) $(shell $(CC) -print-file-name=libstdc++.so)" $(BIN)/python -P
INSTALL := -m pip install --quiet --no-build-isolation --editable ".[cli,gym,metrics,redis,postgres]"
RECOMPILE := setup.py --quiet build_ext --inplace
RELEASES := build/released/built build/released-0.2.0/built
# The same releases without optimisation, which builds them several times faster.
QUICK_RELEASES := $(RELEASES:build/%=build/quick-%)
PEERS := $(VENV)/statisticalrl/installed $(VENV)/gbstats/installed
TESTS ?= --core-only
SECONDS_OF_FUZZING ?= 600

.PHONY: demo test integration upgrade checked checked-build fuzz fuzz-states fuzz-tickets fuzz-rows fuzz-damages lint bench reference wheel clean

demo: $(VENV)/built
	$(BIN)/satcore compare --means $(STANDARD_MEANS) --threshold 0.8 --runs 100 --policy all

# Between them, these two run every test.
test: MARKS := not integration
integration: MARKS := integration
# Many tests start an interpreter, which should not have to compile the package each time.
test integration: $(VENV)/built $(VENV)/group-test
	$(BIN)/python -m compileall -q satcore
	$(BIN)/pytest --numprocesses=2 --dist=worksteal -m "$(MARKS)"

# Upgrades stores under running workers of each release, which git's history must have.
upgrade: $(VENV)/built $(VENV)/group-test $(QUICK_RELEASES)
	$(BIN)/pytest --numprocesses=2 tests/serving/upgrade.py

# With bounds checks, AddressSanitizer and UBSan. Every test with: make checked TESTS=tests
# One test is left to `make test`: AddressSanitizer reserves its heap at the start and holds on to
# freed memory, so a limit on the address space does not measure what the process uses.
checked: checked-build $(VENV)/group-test
	$(CHECKED_PYTHON) -m pytest --numprocesses=2 --dist=worksteal --capture=sys $(TESTS) \
		--deselect tests/safety/test_memory.py::test_inputs_that_would_fill_the_memory_are_refused

checked-build: $(VENV)/built
	SATCORE_CHECKED=1 $(BIN)/python setup.py --quiet build --build-base build/checked --build-lib build/checked/lib

fuzz: fuzz-states fuzz-tickets fuzz-rows fuzz-damages
fuzz-damages: $(VENV)/built
	PYTHONPATH=tests $(BIN)/python -P tests/fuzz/damages.py
# atheris never frees the result of a comparison, and a sync compares arrays: 4 GB in ten minutes.
# A try is slow, so its input is given the length that it needs from the start.
fuzz-tickets: FUZZ_OPTIONS := -rss_limit_mb=6144 -len_control=0 -max_len=160
fuzz-rows: FUZZ_OPTIONS := -rss_limit_mb=6144 -len_control=0 -max_len=24
# Not in the checked build: beside GCC's ASan, atheris gets no coverage.
fuzz-states fuzz-tickets fuzz-rows: fuzz-%: $(VENV)/built $(VENV)/group-fuzz
	PYTHONMALLOC=debug $(BIN)/python -P tests/fuzz/$*.py -max_total_time=$(SECONDS_OF_FUZZING) -timeout=20 -artifact_prefix=build/ $(FUZZ_OPTIONS)

lint: $(VENV)/built $(VENV)/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint satcore tests bench
	$(BIN)/mypy
	$(BIN)/stubtest satcore._core --mypy-config-file pyproject.toml --allowlist .ci/stubtest-allowlist

# One suite with, for example: make bench SUITES=rounds
bench: $(VENV)/built $(VENV)/group-bench $(PEERS) $(RELEASES)
	$(BIN)/python -m bench $(SUITES)

reference: $(VENV)/built $(VENV)/group-test
	$(BIN)/python tests/test_public_api.py >tests/stored/api.txt
	PYTHONUTF8=1 $(BIN)/python docs/write_reference.py >docs/reference.md

wheel: $(VENV)/group-build
	$(BIN)/python -m build

clean:
	rm -rf build dist *.egg-info satcore/_core/*.so satcore/_core/*/*.so $(VENV)/built

%released/built: COMMIT := 7e2e0b2
%released-0.2.0/built: COMMIT := d65688a
$(RELEASES) $(QUICK_RELEASES): | $(VENV)/group-build
	mkdir -p $(@D)
	git archive $(COMMIT) satcore include setup.py pyproject.toml README.md LICENSE | tar --extract --directory $(@D)
	$(if $(filter $@,$(QUICK_RELEASES)),sed -i.optimised s/-O3/-O0/ $(@D)/setup.py)
	cd $(@D) && $(abspath $(BIN))/python $(RECOMPILE)
	touch $@

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

.PRECIOUS: $(VENV)/group-%
$(VENV)/group-%: pyproject.toml $(VENV)/created
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# These peers pin an old NumPy, so each gets an environment of its own.
$(PEERS): $(VENV)/%/installed: $(VENV)/created
	$(PYTHON) -m venv --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D) install --quiet --group $*
	touch $@

# Installing compiles too, so only one of the two is needed.
$(VENV)/built: $(COMPILED) $(VENV)/group-build
	$(BIN)/python $(if $(filter %/group-build,$?),$(INSTALL),$(RECOMPILE))
	touch $@
