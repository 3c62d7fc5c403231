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
    "$tools/pip" install --quiet "pip>=25.1"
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
        --wildcards '*/tests' '*/docs' '*/examples' '*/README.md' '*/pyproject.toml'
}

conda_env() {
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

compare() {
    "$1" compare --means 0.1,0.5,0.9 --threshold 0.8 --horizon 2000
}
