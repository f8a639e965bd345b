#!/usr/bin/env bash
# The whole GPU check in one call: doctor, parity tests, compute-sanitizer, the demo, and the benchmarks.
#
#   benchmarks/gpu_check.sh [benchmark names and options]    logs go to $OUT, by default build/gpu-check
#   benchmarks/gpu_check.sh wheels                           on a networked machine first, for a host without one
#
# `wheels` fills wheels/ with what a host lacks that has Python 3.12, CUDA 13, CuPy, Numba, scikit-image,
# scikit-learn, h5py, pandas, Matplotlib and pytest. The check installs them under build/, and changes nothing else.
set -uo pipefail
cd "$(dirname "$0")/.."

if [ "${1:-}" = wheels ]; then
    fetch() {
        python3 -m pip download --quiet --dest wheels --python-version 3.12 --only-binary :all: \
            --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 "$@"
    }
    fetch --no-deps 'cucim-cu13>=26.10' && fetch pydantic cyclopts jinja2 psutil xxhash filelock hypothesis \
        pyvisa pyvisa-py 'dask[distributed]'
    exit
fi

out=${OUT:-build/gpu-check}
site=$PWD/build/gpu-check-site
mkdir -p "$out"
rm -rf "$site"
shopt -s nullglob
python3 -m pip install --quiet --no-deps --no-index --no-build-isolation --target "$site" . wheels/*.whl || exit
# PYTHONSAFEPATH keeps this folder's gpupath/, which lacks the kernels, from hiding the installed one.
export PYTHONPATH=$site:$PWD/benchmarks PYTHONSAFEPATH=1 GPUPATH_FIGURES=$out/figures.jsonl

summary=()
failed=0
step() {
    local name=$1 outcome=ok start=$SECONDS
    shift
    "$@" >"$out/$name.log" 2>&1 || { outcome=FAILED failed=1; tail -n 25 "$out/$name.log"; }
    summary+=("$name: $outcome ($((SECONDS - start)) s)")
}

doctor=(python3 -m gpupath doctor --device cuda)
step doctor "${doctor[@]}"
step parity python3 -m pytest -q -m gpu
for tool in memcheck racecheck; do
    step "$tool" compute-sanitizer --tool "$tool" --error-exitcode 1 "${doctor[@]}"
done
step demo python3 -m gpupath demo --device cuda --out "$(mktemp -d)"
step benchmarks python3 benchmarks/run.py "$@" --device cuda
tail -n 20 "$out/benchmarks.log"
printf '%s\n' "${summary[@]}"
exit $failed
