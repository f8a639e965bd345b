#!/usr/bin/env bash
# The whole GPU check in one call: doctor, parity tests, compute-sanitizer and the demo side by side, and then the
# benchmarks that have GPU figures.
#
#   benchmarks/gpu_check.sh [benchmark names and options]    logs go to $OUT, by default build/gpu-check
#   benchmarks/gpu_check.sh wheels                           on a networked machine first, for a host without one
#
# `wheels` fills $WHEELS, by default wheels/, with what a host lacks that has Python 3.12, CUDA 13, CuPy, Numba, OpenCV,
# scikit-image, scikit-learn, h5py, pandas, Matplotlib, setuptools and pytest. The check installs them and gpupath in a
# temporary folder.
set -uo pipefail
cd "$(dirname "$0")/.."
wheels=${WHEELS:-wheels}

if [ "${1:-}" = wheels ]; then
    fetch() {
        python3 -m pip download --quiet --dest "$wheels" --python-version 3.12 --only-binary :all: \
            --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 "$@"
    }
    fetch --no-deps 'cucim-cu13>=26.10' 'cuda-slic>=0.0.1a3' imagecodecs && fetch pydantic cyclopts jinja2 psutil xxhash \
        filelock hypothesis pyvisa pyvisa-py 'dask[distributed]' cryptography platformdirs tomli-w || exit
    # Of imagecodecs' 28 MB, only the codecs of the benchmarks' TIFF files need to travel.
    python3 - "$wheels"/imagecodecs-*.whl <<'END'
import re, sys, zipfile

with zipfile.ZipFile(sys.argv[1]) as wheel:
    wanted = r"/(_shared|_imcd|_jpeg\b|_jpeg8|_ljpeg|_zlib|_deflate|libjpeg-|libdeflate-)"
    kept = {name: wheel.read(name) for name in wheel.namelist() if ".so" not in name or re.search(wanted, name)}
with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as wheel:
    for name, content in kept.items():
        wheel.writestr(name, content)
END
    exit
fi

out=${OUT:-build/gpu-check}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$out"
rm -f "$out/figures.jsonl"
shopt -s nullglob
python3 -m pip install --quiet --no-deps --no-index --no-build-isolation --no-compile --target "$scratch/site" \
    . "$wheels"/*.whl || exit
# PYTHONSAFEPATH keeps this folder's gpupath/, which lacks the kernels, from hiding the installed one.
export PYTHONPATH=$scratch/site:$PWD/benchmarks PYTHONSAFEPATH=1 PYTHONUNBUFFERED=1 GPUPATH_FIGURES=$out/figures.jsonl

step() {
    local name=$1 outcome=ok start=$SECONDS
    shift
    "$@" >"$out/$name.log" 2>&1 || { outcome=FAILED; tail -n 25 "$out/$name.log"; }
    echo "$name: $outcome ($((SECONDS - start)) s)" | tee -a "$scratch/summary"
}

# Without CuPy's pool each array is an allocation of its own, so the sanitizer sees an access just past its end.
sanitize() {
    local doctor='import cupy, gpupath.cli; cupy.cuda.set_allocator(None)
raise SystemExit(gpupath.cli.main(["doctor", "--device", "cuda"]))'
    compute-sanitizer --tool "$@" --error-exitcode 1 python3 -c "$doctor"
}

parity() {
    local spread=()
    python3 -c 'import xdist' 2>/dev/null && spread=(-n 6)
    grep -rlZw gpu tests --include 'test_*.py' | xargs -0 python3 -m pytest -q -m gpu --tb short "${spread[@]}"
}

step doctor python3 -m gpupath doctor --device cuda &
step parity parity &
step memcheck sanitize memcheck &
# One of CuPy's own kernels leans on the order within a warp, which racecheck warns of.
step racecheck sanitize racecheck --kernel-name-exclude kns=cupy_nonzero_kernel &
step demo python3 -m gpupath demo --device cuda --out "$scratch/demo" &
# The peers compile many kernels of their own, which may as well happen now.
python3 -c 'import slide_speed as s; s.slide_peers.cucim(s.joined(s.smear_tiles(1, 1, 0)))' >/dev/null 2>&1 &
wait

usual=(volume_supervoxels volume_verdict slide_speed spectra_speed live_verdict batch_stacks gpu_kernels)
[[ ${1:--} == -* ]] && set -- "${usual[@]}" "$@"
step benchmarks python3 benchmarks/run.py "$@" --device cuda
grep -v '^  \(host\|kernel\|stage\) ' "$out/benchmarks.log" | tr -s ' '
cat "$scratch/summary"
! grep -q FAILED "$scratch/summary"
