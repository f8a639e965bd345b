"""Every `.cu` compiles for real GPUs, with no GPU present."""

import shutil
import subprocess
from pathlib import Path

import pytest

from gpupath import kernels

FOLDER = Path(kernels.__file__).parent


def test_every_twin_has_its_cuda_source_and_no_source_is_alone():
    assert {path.stem for path in FOLDER.glob("*.cu")} == set(kernels.jobs())
    assert all(kernels.kernels_of(job) for job in kernels.jobs())


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("job", kernels.jobs())
def test_compiles_with_nvrtc_and_spills_nothing(job, architecture):
    pytest.importorskip("cuda.bindings.nvrtc", reason="needs cuda-bindings and nvidia-cuda-nvrtc")
    from gpuless.nvrtc import usage

    needs = usage(job, architecture)
    assert {each.stack_bytes for each in needs.values()} == {0}, needs


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")
@pytest.mark.parametrize("job", kernels.jobs())
def test_compiles_alone_under_nvcc_with_its_instantiations(job, tmp_path):
    ptx = tmp_path / "out.ptx"
    subprocess.run(["nvcc", "-arch=sm_80", "--ptx", FOLDER / f"{job}.cu", "-o", ptx], check=True)
    assert ptx.read_text().count(".entry") == sum(len(kernel.symbols) for kernel in kernels.kernels_of(job))
