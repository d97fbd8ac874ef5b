#!/bin/sh
# Cross-compiles the library for arm64, and tests it in an arm64 Python under qemu-user.
# Needs Debian or Ubuntu with gcc-aarch64-linux-gnu and qemu-user. It writes only to build/arm64.
set -eu
cd "$(dirname "$0")/.."
for tool in aarch64-linux-gnu-gcc qemu-aarch64 apt-get; do
  command -v $tool > /dev/null || {
    echo "$tool is missing: apt install gcc-aarch64-linux-gnu qemu-user" >&2
    exit 1
  }
done
python=$PWD/.venv/bin/python
work=$PWD/build/arm64
root=$work/root

# Packages are unpacked, not installed, and apt keeps its lists apart from the system's.
if [ ! -e "$root/.complete" ]; then
  mkdir -p "$work/apt/lists/partial" "$work/apt/archives/partial" "$root"
  : > "$work/apt/status"
  set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1 \
    -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt"
  apt-get "$@" update
  apt-get "$@" --download-only --yes --no-install-recommends install python3 libstdc++6
  for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  version=$(readlink "$root/usr/bin/python3" | sed 's/python//')
  "$python" -m pip install --quiet --target "$work/site" --only-binary :all: \
    --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --constraint requirements-dev.txt numpy cffi ml_dtypes pyyaml jinja2 pytest
  touch "$root/.complete"
fi

# A copy, so that the host's own libraries stay as they are.
rm -rf "$work/tree/generated" "$work/tree/runtime" "$work/tree/tests"
mkdir -p "$work/tree"
git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -T - -c |
  tar -x -C "$work/tree"
cd "$work/tree"
CC=aarch64-linux-gnu-gcc "$python" -m opwright.generator.build
"$python" -m compileall -q generator runtime generated

emulated() {
  PYTHONPATH=$work/site qemu-aarch64 -L "$root" "$root/usr/bin/python3" "$@"
}
emulated -m opwright test opdefs -k kernel > "$work/kernels.log" || {
  grep -v '^ok' "$work/kernels.log"
  exit 1
}
tail -n 1 "$work/kernels.log"
# Those tests of the drivers that neither compile a pack nor start another Python.
emulated -m pytest -p no:cacheprovider tests/native/test_dense_walks.py tests/native/test_sparse_driver.py
