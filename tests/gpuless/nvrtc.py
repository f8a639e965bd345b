"""Compiles a job for a real GPU as CuPy would, with no GPU present, and reads the assembler's report."""

import re
from typing import NamedTuple

from cuda.bindings import nvrtc

from gpupath import kernels

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


class Usage(NamedTuple):
    registers: int
    shared_bytes: int
    stack_bytes: int
    """Local memory, for spilled registers and for arrays that could not be kept in registers."""


def usage(job, architecture):
    """What each of the job's functions needs, by symbol."""
    _, program = nvrtc.nvrtcCreateProgram(kernels.source(job).encode(), f"{job}.cu".encode(), 0, [], [])
    symbols = [symbol for kernel in kernels.kernels_of(job) for symbol in kernel.symbols]
    for symbol in symbols:
        nvrtc.nvrtcAddNameExpression(program, symbol.encode())
    options = [*kernels.COMPILER_OPTIONS, *ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(log.decode())

    def read(symbol):
        mangled = nvrtc.nvrtcGetLoweredName(program, symbol.encode())[1].decode()
        report = rf"entry function '{mangled}'.*?(\d+) bytes stack frame.*?Used (\d+) registers([^\n]*)"
        stack, registers, rest = re.search(report, log.decode(), re.DOTALL).groups()
        return Usage(int(registers), sum(map(int, re.findall(r"(\d+) bytes smem", rest))), int(stack))

    return {symbol: read(symbol) for symbol in symbols}
