"""What each pipeline asks of a GPU, counted on the tests' stand-in device, and what each kernel needs of one.

No GPU is used. The kernels' twins do their work, so that the inputs can be of full size. One site of the spectra
pipeline is left out, because it is analysed on the host whatever the device.
"""

import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

from common import arguments, record
from gpu_workloads import workloads

from gpupath import device, kernels

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from gpuless import standin


class Counting(standin.StandIn):
    def _run(self, kernel: kernels.Kernel, args: Any, values: Any) -> None:
        standin.traffic.launches += 1
        args, values = standin.unwrap((args, values))
        device.CPU._run(kernel, args, values)


def print_usage(architecture: str) -> None:
    from gpuless.nvrtc import usage

    print(f"\n{'Compiled for ' + architecture:<32} {'registers':>9} {'shared bytes':>12} {'stack bytes':>11}")
    for job in kernels.jobs():
        for symbol, needs in usage(job, architecture).items():
            print(f"{symbol:<32} {needs.registers:>9} {needs.shared_bytes:>12} {needs.stack_bytes:>11}")


def main() -> None:
    options = arguments(__doc__)
    with mock.patch.object(device, "_gpu", return_value=Counting()):
        for title, work in workloads(options, "cuda"):
            standin.traffic = standin.Traffic()
            work()
            print(title)
            for name, count in asdict(standin.traffic).items():
                record(f"  {name.replace('_', ' ')}", *((count / 1e6, "MB") if name.endswith("loaded") else (count,)))
    if find_spec("cuda") and find_spec("cuda.bindings"):
        print_usage("sm_90")


if __name__ == "__main__":
    main()
