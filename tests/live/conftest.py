import pytest
from live import toy

from gpupath import live


@pytest.fixture(autouse=True)
def toy_pipeline(monkeypatch):
    toy.register(monkeypatch.setitem)


@pytest.fixture
def session(tmp_path):
    """Opens a session of the toy pipeline on a rig file, or on the rig that `toy.rig` makes of the keywords."""
    opened = []

    def open_session(rig=None, *, out="out", device="cpu", options=(), **keywords):
        rig = rig or toy.rig(tmp_path, **keywords)
        opened.append(live.Session("toy", rig, tmp_path / out, device=device, **dict(options)))
        return opened[-1]

    yield open_session
    for each in opened:
        each.close()
