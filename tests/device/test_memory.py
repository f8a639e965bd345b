import pytest

from gpupath.device import memory


@pytest.mark.parametrize(
    ("shape", "dtype", "aligned"),
    [((1024, 1280, 3), "u1", True), ((1000, 1001), "u2", True), ((1100, 1000), "u2", False), ((3, 5), "f4", False)],
)
def test_an_array_starts_on_a_huge_page_unless_that_wastes_memory(shape, dtype, aligned):
    array = memory.empty(shape, dtype)
    assert (array.shape, array.dtype, array.flags.c_contiguous, array.flags.writeable) == (shape, dtype, True, True)
    assert array.ctypes.data % 2**21 == 0 if aligned and memory.has_huge_pages() else array.base is None
