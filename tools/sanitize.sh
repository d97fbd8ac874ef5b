#!/bin/sh
# Usage: tools/sanitize.sh address|thread [pytest arguments]
# Builds and tests a copy of the tree in build/sanitize/, so the ordinary libraries stay as they are.
set -eu
cd "$(dirname "$0")/.."
kind=${1:-}
python=$PWD/.venv/bin/python

case $kind in
  address)
    sanitizers=address,undefined runtime=libasan.so
    tests="tests/hosts tests/native tests/plans tests/library tests/specs/test_library_specs.py
      tests/specs/test_kernel_language.py tests/train/test_update_checks.py
      tests/train/test_update_loops.py tests/tracing tests/properties/test_random_nests.py
      tests/properties/test_nest_threads.py"
    selection="not real_allocator and not test_vectorised" # nothing is vectorised at -O1
    ;;
  thread)
    sanitizers=thread runtime=libtsan.so
    tests="tests/hosts/test_shared_variables.py tests/native/test_pool_and_locks.py
      tests/native/test_sparse_driver.py tests/plans/test_plan_runs.py
      tests/hosts/test_sanitizers.py tests/properties/test_nest_threads.py"
    selection="not fork" # TSan cannot follow threads that a child starts
    ;;
  *)
    echo "usage: $0 address|thread [pytest arguments]" >&2
    exit 2
    ;;
esac
shift

# All is copied afresh but the cache of objects, which goes by content.
tree=$PWD/build/sanitize/$kind
mkdir -p "$tree"
find "$tree" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
tar -c --exclude='*.so' --exclude=__pycache__ \
  docs generated generator opdefs opwright runtime templates tests pyproject.toml |
  tar -x -C "$tree"
cd "$tree"
export PYTHONPATH="$tree"

# The packs that tests compile get these too.
export OPWRIGHT_CFLAGS=-O1
export CFLAGS="-g1 -fno-omit-frame-pointer -fsanitize=$sanitizers -fno-sanitize-recover=all"
CFLAGS="$CFLAGS -DOW_SMALL_TILES"
"$python" -m opwright.generator.build
"$python" -m compileall -q generator runtime generated opwright

export CC="env -u LD_PRELOAD ${CC:-cc}" # the compiler itself needs no sanitizer
# Python frees little at exit, and some tests ask for more memory than there is.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=6
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1
export OPENBLAS_NUM_THREADS=1 # TSan cannot see how its threads synchronise
# Python is not built with the sanitizer, whose runtime must be loaded first.
# A report goes to descriptor 2 as the process dies, so pytest must not capture that.
LD_PRELOAD=$($CC -print-file-name=$runtime) exec "$python" -m pytest --capture=sys \
  --numprocesses 2 --dist loadfile --max-worker-restart 0 -k "$selection" $tests "$@"
