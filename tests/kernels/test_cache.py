from pathlib import Path

import pytest
from numba.core.caching import CacheImpl

from gpupath.kernels import compiled


@pytest.mark.parametrize("writable", [True, False])
def test_a_twin_runs_whether_or_not_a_cache_folder_is_writable(monkeypatch, tmp_path, writable):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    for locator in [] if writable else CacheImpl._locator_classes:
        monkeypatch.setattr(locator, "ensure_cache_path", refuse)

    def double(value):
        return 2 * value

    assert compiled(double)(21) == 42
    assert any(tmp_path.iterdir()) == writable


def test_nothing_is_cached_beside_the_source(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda *_, **__: str(tmp_path))

    def triple(value):
        return 3 * value

    assert compiled(triple)(2) == 6
    assert list(tmp_path.rglob("*triple*.nbi")) and not list(Path(__file__).parent.rglob("*triple*"))
