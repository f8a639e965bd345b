import shutil

import numpy as np
import pytest
from hypothesis import settings

from gpuless import standin
from gpupath import DeviceError, device

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real GPU")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def stand_in(monkeypatch):
    """Makes `cuda` the stand-in device, with its counters at zero."""
    if shutil.which("g++") is None:
        pytest.skip("running CUDA source on the host needs g++")
    gpu = standin.StandIn()
    monkeypatch.setattr(device, "_gpu", lambda: gpu)
    monkeypatch.setattr(standin, "traffic", standin.Traffic())
    return gpu


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    """The device `cuda`: once the stand-in, and once a real GPU where there is one."""
    if request.param == "stand-in":
        return request.getfixturevalue("stand_in")
    try:
        return device.choose("cuda").device
    except DeviceError:
        pytest.skip("no usable GPU")
