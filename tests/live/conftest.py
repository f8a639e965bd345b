import pytest
from live import toy
from live.studies import PWS, SIZES, TRAINING, run

from gpupath import live, pipeline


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


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    made = {}

    def study(name):
        """A simulated study's folder, with a model and a live run of two specimens in it."""
        if name not in made:
            steps, folder = pipeline.get(name), tmp_path_factory.mktemp(name)
            manifest = steps.simulate(folder, **SIZES.get(name, PWS))
            steps.train(manifest, "cpu", **TRAINING.get(name, {})).save(folder / "model.h5")
            made[name] = folder, run(name, folder / "rig.toml", folder / "run", folder / "model.h5", count=2)
        return made[name]

    return study
