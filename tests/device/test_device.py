import ast
import subprocess
import sys
import threading
import weakref
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import gpupath
from gpupath import device, volume
from gpupath.device import CPU, cuda
from gpupath.device.operations import PROVIDERS
from gpupath.kernels.entropy import entropy


@pytest.fixture
def broken_gpu(monkeypatch):
    def fail():
        raise gpupath.DeviceError("NVRTC is missing")

    monkeypatch.setattr(device, "open_gpu", fail)
    monkeypatch.setattr(device, "_gpu", device._gpu.__wrapped__)


def test_auto_falls_back_and_says_why(broken_gpu):
    assert device.choose("auto") == (CPU, "NVRTC is missing")


def test_cuda_never_falls_back(broken_gpu):
    with pytest.raises(gpupath.DeviceError, match="NVRTC is missing"):
        device.choose("cuda")


@pytest.mark.parametrize("fault", [RuntimeError("cannot compile"), PermissionError("the cache is read-only")])
def test_a_cupy_that_imports_but_cannot_compile_is_found_at_once(stand_in, monkeypatch, fault):
    def compile_module(**_):
        raise fault

    monkeypatch.setattr(stand_in.xp, "RawModule", compile_module)
    monkeypatch.setattr(cuda, "find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "cupy", stand_in.xp)
    with pytest.raises(gpupath.DeviceError, match=str(fault)):
        cuda.open_gpu()


@pytest.mark.parametrize("installed", [["cupy"], ["cupy", "cucim"]])
def test_a_gpu_needs_only_cupy_and_prefers_cucim(stand_in, monkeypatch, installed):
    monkeypatch.setattr(cuda, "find_spec", lambda name: name in installed or None)
    monkeypatch.setitem(sys.modules, "cupy", stand_in.xp)
    assert cuda.open_gpu().ops.provider == installed[-1]


def test_an_unknown_device_lists_the_choices():
    with pytest.raises(gpupath.Error, match="'auto', 'cpu' or 'cuda'"):
        device.choose("gpu")


def test_importing_the_pipelines_touches_no_cuda():
    code = "import sys; from gpupath import volume, slide, spectra; print({'cupy', 'cucim', 'cuml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_upload_straightens_views_and_byte_order(gpu):
    array = np.arange(24, dtype=">u2").reshape(4, 6)[::-1, 1::2].T
    for each in (CPU, gpu):
        uploaded = each.upload(array)
        assert uploaded.flags.c_contiguous and uploaded.dtype == np.uint16
        assert device.of(uploaded) is each
        np.testing.assert_array_equal(device.to_host(uploaded), array)


def test_large_arrays_cross_the_bus_whole_by_their_own_routes(gpu, rng, monkeypatch):
    monkeypatch.setattr(cuda, "_STAGED_BYTES", 2000)
    monkeypatch.setattr(cuda, "_THREADED_BYTES", 100)
    array = rng.integers(0, 1000, (31, 41), np.int32)
    uploaded = gpu.upload(array)
    np.testing.assert_array_equal(gpu.download(uploaded), array)
    np.testing.assert_array_equal(gpu.download(uploaded[::2].T), array[::2].T)


def test_a_type_that_no_gpu_has_is_named(gpu):
    with pytest.raises(gpupath.Error, match="holds <U1 values"):
        gpu.upload(np.array(["a"]))


def test_an_image_past_the_grid_is_refused_in_words(gpu):
    with pytest.raises(gpupath.DeviceError, match="too long for a GPU"):
        volume.local_entropy(gpu.upload(np.zeros((8 * 65536, 1), np.uint8)))


def test_running_out_of_gpu_memory_is_a_device_error(gpu, monkeypatch):
    def hog(*_):
        if hasattr(gpu, "traffic"):
            raise MemoryError("std::bad_alloc: out_of_memory")
        gpu.xp.empty(2**45, np.uint8)

    monkeypatch.setattr("gpupath.volume.analysis.segment", hog)
    with pytest.raises(gpupath.DeviceError, match=r"The GPU ran out of memory.*device 'cpu'"):
        volume.analyze(np.zeros((4, 8, 8)), device="cuda", spacing_um=(1, 1, 1))


def test_a_library_that_replaces_the_allocator_does_not_keep_it(stand_in, monkeypatch, tmp_path):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    (tmp_path / "usurper.py").write_text("import cupy; cupy.cuda.set_allocator(print)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(stand_in, "xp", cupy)
    stand_in.library("usurper")
    assert cupy.cuda.get_allocator() == cupy.get_default_memory_pool().malloc


def test_a_pinned_buffer_uploads_into_one_plane(gpu):
    for each in (CPU, gpu):
        buffer, stack = each.pinned((2, 3), np.uint16), each.xp.zeros((2, 2, 3), np.uint16)
        buffer[:] = 7
        each.synchronize()
        each.begin_upload(buffer, stack[1]).synchronize()
        assert each.download(stack).sum(axis=(1, 2)).tolist() == [0, 42]


def test_a_kernel_is_never_given_strides():
    with pytest.raises(TypeError, match="not C-contiguous"):
        CPU.launch(entropy, np.zeros((2, 4, 4), np.uint8)[:, ::2], 8, 1, np.zeros((2, 2, 4), np.float32))


def test_work_that_cannot_fit_names_the_bytes():
    with pytest.raises(gpupath.DeviceError, match=r"needs 1,000,000,000,000,000 bytes of cpu memory, and [\d,]+ are"):
        CPU.require(10**15, "The stack")


def test_map_keeps_order_nests_and_uses_threads(monkeypatch):
    monkeypatch.setenv("GPUPATH_THREADS", "2")
    both_running = threading.Barrier(2, timeout=30)

    def row(n):
        both_running.wait()
        return CPU.map(lambda k: n * k, range(3))

    assert CPU.map(row, [1, 2]) == [[0, 1, 2], [0, 2, 4]]


def test_a_nested_map_lets_go_of_its_arrays_while_the_pool_is_busy(monkeypatch):
    monkeypatch.setenv("GPUPATH_THREADS", "2")
    both_running = threading.Barrier(2, timeout=30)

    def freed(_):
        both_running.wait()
        made = weakref.ref(CPU.map(np.zeros, [3, 4])[0])
        gone = made() is None
        both_running.wait()
        return gone

    assert CPU.map(freed, range(2)) == [True, True]


def test_map_passes_on_a_failure():
    with pytest.raises(ZeroDivisionError):
        CPU.map(lambda n: 1 / n, [3, 2, 0, 1])


@pytest.mark.parametrize("name", PROVIDERS)
def test_each_operation_exists_on_both_devices(name):
    assert callable(getattr(CPU.ops, name))
    pytest.importorskip("cucim", reason="needs CuPy and cuCIM")
    assert all(callable(getattr(import_module(module), name)) for module in PROVIDERS[name].values())


def test_each_array_function_in_the_source_exists_in_cupy():
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    used = set()
    for path in Path(gpupath.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            parts = ast.unparse(node).split(".") if isinstance(node, ast.Attribute) else []
            if "xp" in parts and all(map(str.isidentifier, parts)):
                used.add(tuple(parts[parts.index("xp") + 1 :]))
    assert ("empty",) in used
    for names in used:
        owner = cupy
        for name in names:
            assert hasattr(owner, name), f"cupy has no {'.'.join(names)}"
            owner = getattr(owner, name)
