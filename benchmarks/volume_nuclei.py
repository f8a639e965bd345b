"""How well nuclei are found and sized: untaught, with only the spacing given, and taught by the other images."""

import time

import numpy as np
from common import arguments, record
from scipy import ndimage
from volume_sets import Case, errors, f1, match, of_whole_nuclei, real_sets, simulated_sets, with_vacuoles

from gpupath import device
from gpupath.volume import measure_nuclei
from gpupath.volume.selector import Selector, examples_from_labels

UNTAUGHT = {"microct": 0.86, "organoid": 0.80, "colon": 0.88, "hela": 0.94}
TAUGHT = {"embryo": 0.88, "microct": 0.82, "organoid": 0.62, "colon": 0.75, "hela": 0.93}
SIMULATED = {"simulated CARS": 0.98, "simulated, a third long, bent or lobed": 0.93}


def ellipsoids(rng: np.random.Generator, polarity: str, haze: float) -> tuple[Case, np.ndarray]:
    """Equal ellipsoids whose brightness varies threefold, and that. `haze` is the share of light in the blur's tail."""
    spacing = np.array([1, 0.4, 0.4])
    places, truth = np.moveaxis(np.indices((36, 135, 135)), 0, -1) * spacing, np.zeros((36, 135, 135), np.int32)
    for number, cell in enumerate(np.ndindex(2, 3, 3), 1):
        centre, rotation = 10 + 16.5 * np.array(cell) + rng.uniform(-1, 1, 3), np.linalg.qr(rng.normal(size=(3, 3)))[0]
        truth[(((places - centre) @ rotation / [5.5, 4.2, 3.5]) ** 2).sum(axis=-1) < 1] = number
    light = np.append(0, rng.permutation(np.geomspace(100, 300, truth.max())))
    core, tail = (ndimage.gaussian_filter(light[truth], each / spacing) for each in ([0.9, 0.3, 0.3], [4, 1.2, 1.2]))
    image = rng.poisson((1 - haze) * core + haze * tail + 10)
    return Case(image if polarity == "bright" else image.max() - image, truth, tuple(spacing), 9, polarity), light


def size_ratios(nuclei: np.ndarray, case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Found over true volume and axes (nucleus, 4) of the matched nuclei, and their true ids."""
    pairs, columns = match(nuclei, case), ["volume_um3", "major_axis_um", "middle_axis_um", "minor_axis_um"]
    ours, theirs = (measure_nuclei(each, case.spacing_um).set_index("id")[columns] for each in (nuclei, case.truth))
    return ours.loc[pairs.found].to_numpy() / theirs.loc[pairs.true].to_numpy(), pairs.true


def teach(name: str, cases: list[Case], found: list) -> None:
    """Each image is left out in turn, and the others' label images teach."""
    start = time.perf_counter()
    lessons = [examples_from_labels(one.candidates, case.truth) for one, case in zip(found, cases, strict=True)]
    Selector.fit(lessons)
    note, matches = f"learning from all takes {time.perf_counter() - start:.1f} s", []
    for k, (one, case) in enumerate(zip(found, cases, strict=True)):
        matches.append(match(one.reselect(Selector.fit(lessons[:k] + lessons[k + 1 :])).nuclei, case))
    record(f"{name}: taught, F1 at IoU 0.5", f1(matches), at_least=TAUGHT.get(name), note=note)


def main() -> None:
    options = arguments(__doc__)
    on, rng = device.choose(options.device).device, np.random.default_rng(options.seed)
    for polarity, haze in [("bright", 0), ("bright", 0.4), ("dark", 0), ("dark", 0.4)][:: 3 if options.quick else 1]:
        case, light = ellipsoids(rng, polarity, haze)
        ratios, ids = size_ratios(case.segment(on).nuclei, case)
        trend = np.polyfit(np.log(light[ids]), ratios[:, 0], 1)[0] * np.log(3)
        note = f"{len(ids)} of 18; {trend:+.1%} from the dimmest to the brightest"
        error = 100 * abs(ratios[:, 0].mean() - 1)
        record(f"{polarity} ellipsoids, haze {haze}: error in volume", error, "%", at_most=5, note=note)

    real = real_sets(options.data / "volume") if options.data else {}
    sets = real | simulated_sets(options.seed, options.quick)
    sets["simulated, with vacuoles"] = [with_vacuoles(case, rng) for case in sets["simulated CARS"]]
    for name, cases in sets.items():
        found = [case.segment(on) for case in cases]
        loose, strict = ([match(one.nuclei, c, iou) for one, c in zip(found, cases, strict=True)] for iou in (0.2, 0.5))
        note = f"{errors(loose)} errors, {sum(len(each.true) + len(each.missed) for each in loose)} nuclei"
        record(f"{name}: F1 at IoU 0.2", f1(loose), at_least=UNTAUGHT.get(name), note=note)
        if cases[0].truth.ndim == 3:
            whole = [of_whole_nuclei(m, one.nuclei, c) for m, one, c in zip(loose, found, cases, strict=True)]
            record(f"{name}: the same of whole nuclei", f1(whole))
        record(f"{name}: F1 at IoU 0.5", f1(strict), at_least=SIMULATED.get(name))
        if name in real or name in SIMULATED:
            guessed = [case.segment(on, diameter_um=None, polarity=None) for case in cases]
            note = ", ".join(sorted({f"{one.settings.polarity} {one.settings.diameter_um:g}" for one in guessed}))
            blind = f1([match(one.nuclei, case, 0.2) for one, case in zip(guessed, cases, strict=True)])
            record(f"{name}: only the spacing, F1 at IoU 0.2", blind, at_least=round(f1(loose) - 0.03, 3), note=note)
        if name in TAUGHT or name.endswith(("vacuoles", "photons")):
            teach(name, cases, found)
        if name == "simulated CARS":
            ratios = np.vstack([size_ratios(one.nuclei, case)[0] for one, case in zip(found, cases, strict=True)])
            for what, values in zip(("volume", "major axis", "middle axis", "minor axis"), ratios.T, strict=True):
                record(f"{name}: {what}, found over true", np.nanmedian(values), note=f"s.d. {np.nanstd(values):.3f}")


if __name__ == "__main__":
    main()
