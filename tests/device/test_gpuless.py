"""The checks that stand in for a GPU must be able to fail."""

import numpy as np
import pytest

from gpuless import host
from gpupath import kernels

FAULTY = """
__global__ void past_the_end(View<int, 1> out) { out(threadIdx.x + 1) = 1; }
__global__ void past_the_tile(View<int, 1> out) { __shared__ int tile[8]; tile[threadIdx.x] = 1; out(0) = tile[0]; }
__global__ void stranded(View<int, 1> out) { if (threadIdx.x) __syncwarp(); else __syncthreads(); }
template <bool WAIT> __global__ void reverse(View<int, 1> out) {
    __shared__ int tile[32];
    tile[threadIdx.x] = threadIdx.x + 1;
    if (WAIT) __syncthreads();
    out(threadIdx.x) = warp_sum(tile[31 - threadIdx.x]);
}
"""


@pytest.fixture
def run(stand_in):
    names = ["past_the_end", "past_the_tile", "stranded", "reverse<true>", "reverse<false>"]
    module = host.RawModule(code=kernels.source("quantise") + FAULTY, options=(), name_expressions=names)

    def run(name, dtype=np.int32):
        out, function = stand_in.xp.zeros(32, dtype), module.get_function(name)
        function.check_types([out])
        function((1,), (32,), (stand_in._view(out),))
        return out.get()

    return run


@pytest.mark.parametrize(
    ("name", "message"),
    [("past_the_end", "index 32 is outside"), ("past_the_tile", "outside its array"), ("stranded", "never arrive")],
)
def test_faults_are_reported(run, name, message):
    with pytest.raises(host.KernelFault, match=message):
        run(name)


def test_a_missing_barrier_gives_a_wrong_answer(run):
    assert (run("reverse<true>") == 528).all()
    assert (run("reverse<false>") != 528).all()


def test_an_argument_of_another_type_is_reported(run):
    with pytest.raises(host.KernelFault, match="was given"):
        run("reverse<true>", np.int64)


def test_the_stand_in_refuses_host_arrays_and_counts_bytes(stand_in):
    array = stand_in.upload(np.ones(5))
    for mistake in (lambda: array + np.ones(5), lambda: np.asarray(array), lambda: stand_in.xp.sum(np.ones(5))):
        with pytest.raises(TypeError):
            mistake()
    for mistake in (lambda: array + [1] * 5, lambda: array.max(initial=0)):
        with pytest.raises(TypeError, match="CuPy"):
            mistake()
    assert float(array.sum()) == 5
    assert (stand_in.traffic.uploaded, stand_in.traffic.downloaded) == (40, 8)


def test_an_upload_that_is_not_waited_for_has_not_happened(stand_in):
    target = stand_in.xp.zeros(3)
    transfer = stand_in.begin_upload(np.ones(3), target)
    assert float(target.sum()) == 0
    transfer.synchronize()
    assert float(target.sum()) == 3
