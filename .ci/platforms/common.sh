# Sourced by the scripts beside it. Each works from the last commit, in build/platforms.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
root=$PWD
work=$root/build/platforms
tools=$work/tools/bin
export SATCORE_DATA=${SATCORE_DATA:-$root/../shared/data} SATCORE_NO_SKIPS=1

mkdir -p "$work"
exec 9>"$work/lock" && flock 9 # scripts that run side by side share what follows
if [ ! -e "$tools/auditwheel" ]; then
    python3 -m venv "$work/tools"
    "$tools/pip" install --quiet "pip>=25.3"
    "$tools/pip" install --quiet --group platforms --group build
fi

sdists=$work/sdist-$(git rev-parse --short HEAD)
if [ ! -e "$sdists/dist" ]; then
    rm -rf "$sdists"
    git clone --quiet "$root" "$sdists"
    "$tools/python" -m build --no-isolation --sdist "$sdists" >/dev/null
fi
sdist=$(echo "$sdists"/dist/*.tar.gz)
exec 9>&-
# The compiler is named by its path, because an isolated build hides its module.
zig=$(find "$work/tools" -path '*/ziglang/zig')

# Enters an empty folder.
start() {
    rm -rf "${work:?}/$1"
    mkdir "$work/$1"
    cd "$work/$1"
}

# The sdist's tests without its package, so that only an installed one can be imported.
# The test of the layers reads the source, so it is left out.
unpack_tests() {
    tar --extract --file "$sdist" --strip-components 1 --exclude test_layers.py \
        --wildcards '*/tests' '*/docs' '*/examples' '*/README.md' '*/CHANGELOG.md' '*/pyproject.toml'
}

# Prints the path of the last commit's manylinux_2_17 wheel, and builds it if need be.
linux_wheel() {
    local compiler="$zig cc -target x86_64-linux-gnu.2.17"
    if [ ! -e "$sdists/manylinux" ]; then
        CC=$compiler LDSHARED="$compiler -shared" \
            "$tools/pip" wheel --quiet --no-deps --no-cache-dir -w "$sdists/plain" "$sdist" >&2
        PATH=$tools:$PATH auditwheel repair --plat manylinux_2_17_x86_64 \
            --wheel-dir "$sdists/manylinux" "$sdists"/plain/*.whl >&2
    fi
    ls "$sdists"/manylinux/*.whl
}

conda_env() {
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

compare() {
    "$1" compare --means 0.1,0.5,0.9 --threshold 0.8 --horizon 2000
}
