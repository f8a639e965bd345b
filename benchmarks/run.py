"""Run every benchmark, each in its own process, and list the targets that were missed.

Usage: python benchmarks/run.py [NAME_PREFIX ...] [--data DIR] [--device cpu|cuda] [--seed N] [--quick]
Figures are also appended as JSON lines to the file that GPUPATH_FIGURES names.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import takewhile
from pathlib import Path


def main():
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        return 0
    prefixes = tuple(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    options = sys.argv[1 + len(prefixes) :]
    scripts = [
        path
        for path in sorted(Path(__file__).parent.glob("*.py"))
        if path.name.startswith(prefixes or "") and path.name != "run.py" and "__main__" in path.read_text("utf-8")
    ]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(os.environ.setdefault("GPUPATH_FIGURES", f"{folder}/figures.jsonl"))
        log.touch()
        crashed = []
        for script in scripts:
            print(f"\n== {script.stem}", flush=True)
            start = time.perf_counter()
            if subprocess.run([sys.executable, script, *options]).returncode:
                crashed.append(script.stem)
            print(f"# took {time.perf_counter() - start:.0f} s", flush=True)
        figures = [json.loads(line) for line in log.read_text("utf-8").splitlines()]
    missed = [figure for figure in figures if figure["met"] is False]
    print(f"\n{sum(figure['met'] is True for figure in figures)} targets met, {len(missed)} missed")
    for figure in missed:
        print(f"  {figure['what']}: {figure['value']:.4g} {figure['unit']} (target {figure['target']})")
    if crashed:
        print(f"Failed to run: {', '.join(crashed)}")
    return int(bool(crashed) or not scripts)


if __name__ == "__main__":
    sys.exit(main())
