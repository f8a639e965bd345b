"""The console in headless Chromium: how soon it shows things, what it costs a run, and its memory over a long one.

The browser has a process of its own on the same cores. The instruments are simulated. Specimens alternate between a
plain session and a console whose page is open, so that both see the same data and the same load. That page is open,
and idle, during the plain session's specimens too. `--quick` gives every ratio, from 3 pairs of smaller specimens.
"""

import multiprocessing
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
from common import arguments, record

from gpupath import live, pipeline
from gpupath.io.store.recording import Recorder, read_recording
from gpupath.live.console import Console

SIMULATIONS = {
    "volume": {"frame_s": 0.03, "shape": (40, 256, 256), "spacing_um": (1.0, 0.4, 0.4)},
    "slide": {"frame_s": 0.1, "objects": 150},
    "spectra": {"frame_s": 0.03},
}
SMALLER = {"volume": {"shape": (16, 192, 192)}, "slide": {"objects": 40}, "spectra": {"frame_s": 0.015}}
SETTLE_S = 0.1
WATCH = """() => {
    window.seen = [];
    for (const id of ["stage", "card"]) {
        const element = document.getElementById(id);
        const note = (data) => requestAnimationFrame(() => seen.push({ id, ...data, at: Date.now() / 1000 }));
        new MutationObserver(() => note({ ...element.dataset })).observe(element, { attributes: true });
    }
}"""
SEEN = """async () => {
    while (!(seen.some((each) => each.name === "NAME") && seen.some((each) => each.of === "result"))) {
        await new Promise((done) => setTimeout(done, 20));
    }
    return seen.splice(0);
}"""
Ask = Callable[[str], Any]


def browse(pipe: Connection) -> None:
    """Hold a page open. It is sent an address to go to, a script to answer, or `memory`."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        tools = page.context.new_cdp_session(page)
        while script := pipe.recv():
            if script.startswith("http:"):
                pipe.send(page.goto(script).ok)
            elif script == "memory":
                tools.send("HeapProfiler.collectGarbage")
                renderers = [each for each in psutil.Process().children(True) if "renderer" in " ".join(each.cmdline())]
                resident = sum(each.memory_info().rss for each in renderers)
                pipe.send((tools.send("Runtime.getHeapUsage")["usedSize"], resident))
            else:
                pipe.send(page.evaluate(script))


@contextmanager
def browser_page() -> Iterator[Ask]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=browse, args=(theirs,))).start()
    theirs.close()
    try:
        yield lambda script: ours.send(script) or ours.recv()
    finally:
        ours.send(None)
        process.join()


def rig_for(name: str, folder: Path, seed: int, frame_s: float, **simulation: Any) -> Path:
    pipeline.get(name).simulate(folder, seed=seed, subjects=1, **simulation)
    (rig := folder / "rig.toml").write_text((folder / "rig.toml").read_text() + f"frame_s = {frame_s}\n")
    return rig


def speed(name: str, ask: Ask, folder: Path, quick: bool, seed: int, where: str) -> None:
    count, simulation = (3, SIMULATIONS[name] | SMALLER[name]) if quick else (10, SIMULATIONS[name])
    rig, told, came = rig_for(name, folder, seed, **simulation), [], []
    frames, verdicts, acquiring, lags, lost, append = [], [], [], [], 0, Recorder.append
    with (
        patch.object(Recorder, "append", lambda *given: came.append(time.time()) or append(*given)),
        live.Session(name, rig, folder / "plain", device=where) as plain,
        Console(
            name, rig, folder / "seen", device=where, on_outcome=lambda o: told.append((o, time.time()))
        ) as console,
    ):
        ask(console.address)
        ask(WATCH)
        for _ in range(count + 1):
            alone = plain.acquire().result()
            time.sleep(SETTLE_S)
            came.clear()
            console.run(1)
            watched, made = told.pop()
            seen = ask(SEEN.replace("NAME", watched.name))
            time.sleep(SETTLE_S)
            pictures = [each for each in seen if each["id"] == "stage" and each["of"]]
            shown = [(int(each["frames"] or len(came)), each["at"]) for each in pictures]
            frames.append([min(at for n, at in shown if n > index) - time_s for index, time_s in enumerate(came)])
            verdicts.append(min(each["at"] for each in seen if each.get("name") == watched.name) - made)
            pair = [read_recording(each.recording) for each in (watched, alone)]
            acquiring.append([np.ptp(each.readings()["time_s"]) for each in pair])
            lags.append([watched.lag_s, alone.lag_s])
            lost += pair[0].checksum() != pair[1].checksum()
        size = " x ".join(map(str, pair[0].header.shape))
    for what, delays in (("frame", np.concatenate(frames[1:])), ("verdict", verdicts[1:])):  # the first warms up
        note = f"{size}; median {1000 * np.median(delays):.0f} ms of {len(delays)}"
        record(f"{name}: {what} to screen, worst", 1000 * max(delays), "ms", at_most=200, note=note)
    for what, pairs in (("acquisition", acquiring[1:]), ("last frame to verdict", lags[1:])):
        ratio, note = statistics.median(a / b for a, b in pairs), f"{1000 * np.median(pairs, axis=0)[1]:.3g} ms without"
        record(f"{name}: {what}, with the page over without", ratio, "x", at_most=1.05, note=note)
    record(f"{name}: recordings that differ with the page", lost, at_most=0)


def endurance(ask: Ask, folder: Path, count: int, seed: int, where: str) -> None:
    rig, samples = rig_for("volume", folder, seed, 0, shape=(12, 48, 48), spacing_um=(2.0, 1.0, 1.0)), []
    with Console("volume", rig, folder / "out", device=where, subject="A") as console:
        ask(console.address)
        for _ in range(10):
            console.run(count // 10)
            samples.append((psutil.Process().memory_info().rss, *ask("memory")))
        failed = sum(not row["result"] for row in console.session.log.rows)
    for what, sizes in zip(("server", "page's scripts", "page's process"), np.array(samples).T / 2**20, strict=True):
        note = f"by tenths: {' '.join(f'{size:.0f}' for size in sizes)}"
        record(f"{count} stacks: growth of the {what}, second tenth to last", sizes[-1] - sizes[1], "MiB", note=note)
    record(f"{count} stacks: failed", failed, at_most=0)


def main() -> None:
    options = arguments(__doc__)
    if not (find_spec("playwright") and shutil.which("chromium")):
        print("# skipped: this needs Playwright and chromium")
        return
    with browser_page() as ask, TemporaryDirectory() as folder:
        for name in SIMULATIONS:
            speed(name, ask, Path(folder, name), options.quick, options.seed, options.device)
        endurance(ask, Path(folder, "endurance"), 10 if options.quick else 1000, options.seed, options.device)


if __name__ == "__main__":
    main()
