"""A stand-in for `cupy.RawModule` that builds the CUDA source with g++ and runs it on the host."""

import ctypes
import hashlib
import math
import os
import subprocess
import threading
from pathlib import Path

import numpy as np

HEADER = Path(__file__).with_name("cuda_on_host.h")
CACHE = Path(__file__).parents[2] / "build" / "host-kernels"
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-w", "-ffp-contract=off", "-fsanitize=bounds", "-U_FORTIFY_SOURCE"]
FLAGS += ["-fno-strict-aliasing", "-fno-gnu-unique", "-fvisibility=hidden", "-fcf-protection=none"]
EXPORT = 'extern "C" __attribute__((visibility("default"))) const char*'
ONE_AT_A_TIME = threading.Lock()


class KernelFault(Exception):
    """What a GPU would refuse, or get wrong in silence."""


def build(code, symbols):
    text = HEADER.read_text() + code
    for index, symbol in enumerate(symbols):
        text += f"""
{EXPORT} signature_{index}() {{ return host::signature({symbol}); }}
{EXPORT} launch_{index}(unsigned* sizes, void** args) {{
    return host::launch({symbol}, sizes, args);
}}"""
    library = CACHE / f"{hashlib.sha256((text + str(FLAGS)).encode()).hexdigest()[:20]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unit, linked = (library.with_suffix(f".{os.getpid()}.{ending}") for ending in ("o", "so"))
        # Linked apart, so that the header's bounds handler is used and libubsan is not.
        for command in ([*FLAGS, "-c", "-x", "c++", "-", "-o", unit], ["-shared", unit, "-o", linked]):
            done = subprocess.run(["g++", *command], input=text, text=True, capture_output=True)
            if done.returncode:
                raise KernelFault(done.stderr)
        unit.unlink()
        linked.replace(library)
    return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, *, code, options, name_expressions):
        self.symbols = list(name_expressions)
        self.library = build(code, self.symbols)

    def get_function(self, symbol):
        index = self.symbols.index(symbol)
        return RawKernel(symbol, self.library[f"signature_{index}"], self.library[f"launch_{index}"])


class RawKernel:
    def __init__(self, symbol, signature, launch):
        signature.restype = launch.restype = ctypes.c_char_p
        self.symbol, self.signature, self.launch = symbol, signature().decode().split(), launch

    def check_types(self, values):
        given = [v.dtype.str[1:] + ("" if isinstance(v, np.generic) else f"[{v.ndim}]") for v in values]
        if given != self.signature:
            raise KernelFault(f"{self.symbol} takes {self.signature} and was given {given}")

    def __call__(self, grid, block, args):
        grid, block = ((*size, 1, 1)[:3] for size in (grid, block))
        if min(*grid, *block) < 1 or max(grid[1:]) > 65535 or math.prod(block) > 1024 or block[2] > 64:
            raise KernelFault(f"{self.symbol}: CUDA refuses the grid {grid} of blocks {block}")
        buffers = [np.array(arg) for arg in args]
        pointers = (ctypes.c_void_p * len(buffers))(*(buffer.ctypes.data for buffer in buffers))
        with ONE_AT_A_TIME:
            failure = self.launch((ctypes.c_uint * 6)(*grid, *block), pointers)
        if failure:
            raise KernelFault(f"{self.symbol}: {failure.decode()}")
