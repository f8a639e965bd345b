"""What 30 clicks on one stack do for the others: on the embryo stacks, and on simulated CARS with too few photons.

A scripted labeller works through `StackReview`, answering from the true labels, and `volume.train` reads what it saved.
"""

import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from common import arguments, record, seconds

from gpupath import volume
from gpupath.device import choose, to_host
from gpupath.io.stacks import write_stack
from gpupath.viewer import StackReview, regions
from gpupath.volume.nuclei import Segmentation, segment
from gpupath.volume.selector import Selector

CLICKS, CLICKS_A_RETRAINING = 30, 5
HARD_F1 = 0.85


class Case(NamedTuple):
    image: np.ndarray
    truth: np.ndarray
    spacing_um: tuple
    found: Segmentation


def case(image, truth, spacing_um, settings, device):
    found = segment(choose(device).device.upload(image), spacing_um, volume.Settings(**settings))
    return Case(image, truth.astype(np.int32), spacing_um, found)


def mistakes(labels, truth):
    """The ids of the false nuclei and of the missed ones, and how many are right, at IoU above 0.5."""
    either, count = (labels > 0) | (truth > 0), truth.max() + 1
    shared = np.bincount(labels[either] * count + truth[either], minlength=(labels.max() + 1) * count).reshape(
        -1, count
    )
    ours, theirs = shared.sum(axis=1)[1:], shared.sum(axis=0)[1:]
    match = 3 * shared[1:, 1:] > ours[:, None] + theirs
    false, missed = (ours > 0) & ~match.any(axis=1), (theirs > 0) & ~match.any(axis=0)
    return np.flatnonzero(false) + 1, np.flatnonzero(missed) + 1, match.sum()


def tally(cases, selector):
    """False, missed and right nuclei."""
    found = (mistakes(to_host(each.found.reselect(selector).nuclei), each.truth) for each in cases)
    return np.sum([(len(false), len(missed), right) for false, missed, right in found], axis=0)


def f1(counts):
    return 2 * counts[2] / (counts.sum() + counts[2])


def click(review, truth, rng):
    """Mend an error, drawn at random; with none left, answer the review's question. False if there is nothing to do."""
    false, missed, _ = mistakes(review.nuclei, truth)
    errors = [(review.nuclei, number) for number in false] + [(truth, number) for number in missed]
    for index in rng.permutation(len(errors)):
        labels, number = errors[index]
        voxel = regions.middle(np.flatnonzero(labels == number), truth.shape)
        tried = any(labels[mark] == number for mark in review.marks)
        # A nucleus that is there but badly outlined is not what a click mends.
        if not tried and bool(truth[voxel]) != bool(review.nuclei[voxel]):
            review.toggle(voxel)
            return True
    for voxel in review.questions()[:1]:
        review.answer(voxel, bool(truth[voxel]))
        return True
    return False


def taught_by(teacher, settings, device, rng):
    """The selector that `train` makes of the labeller's clicks, and their number."""
    with tempfile.TemporaryDirectory() as scratch:
        write_stack(path := Path(scratch, "stack.ome.tif"), teacher.image, teacher.spacing_um)
        review = StackReview(volume.analyze(path, device=device, **settings), Path(scratch, "labels"), device=device)
        clicks = 0
        while clicks < CLICKS and click(review, teacher.truth, rng):
            clicks += 1
            if clicks % CLICKS_A_RETRAINING == 0:
                review.retrain()
        model = volume.train(review.files.manifest, device, **settings)
    return Selector.from_tree(model.parameters["selector"]), clicks


def measure(name, cases, teachers, settings, options):
    """Each teacher in turn is clicked on, and all the other stacks are counted."""
    rng, automatic = np.random.default_rng(options.seed), np.array([tally([each], Selector()) for each in cases])
    before, after, clicks = np.zeros(3, int), np.zeros(3, int), []
    for index in teachers:
        selector, made = taught_by(cases[index], settings, options.device, rng)
        before += np.delete(automatic, index, axis=0).sum(axis=0)
        after += tally(cases[:index] + cases[index + 1 :], selector)
        clicks.append(made)
    record(f"{name}: F1 on the other stacks, automatic", f1(before), note=f"{before[0]} false, {before[1]} missed")
    record(f"{name}: F1 on the other stacks, after the clicks", f1(after), note=f"{after[0]} false, {after[1]} missed")
    note = f"{len(clicks)} teachers of {len(cases)} stacks, {min(clicks)} to {max(clicks)} clicks"
    ratio = after[:2].sum() / max(before[:2].sum(), 1)
    record(f"{name}: errors after the clicks over errors before", ratio, at_most=0.5, note=note)


def embryo(folder, options):
    settings = {"diameter_um": 15, "polarity": "bright"}
    cases = [
        case(
            tifffile.imread(path),
            tifffile.imread(folder / "labels" / path.name),
            (1.75, 0.8, 0.8),
            settings,
            options.device,
        )
        for path in sorted((folder / "images").glob("*.tif"))
    ]
    measure("Embryo", cases, range(2 if options.quick else len(cases)), settings, options)


def dim_cars(options):
    """Photons are dropped at random, a factor of root two at a time, until the automatic selector's F1 is low enough.

    That is what a weaker laser or a faster scan would record. The clicks have no say in where it stops.
    """
    shape, count = ((32, 160, 160), 2) if options.quick else ((48, 320, 320), 4)
    labels = itertools.cycle(["adenocarcinoma", "squamous"])
    tissues = [volume.simulate_stack(options.seed + index, shape, next(labels)) for index in range(count)]
    rng = np.random.default_rng(options.seed)
    for share in 0.5 ** np.arange(1, 8, 0.5):
        dimmed = [tissue._replace(image=rng.binomial(tissue.image, share).astype(np.uint16)) for tissue in tissues]
        cases = [case(*tissue, {}, options.device) for tissue in dimmed]
        if f1(tally(cases, Selector())) < HARD_F1:
            break
    record("Dim simulated CARS: share of the photons that is kept", 100 * share, "%")
    measure("Dim simulated CARS", cases, range(count), {}, options)


def latency(options):
    image, truth, spacing_um = volume.simulate_stack(options.seed, (32, 160, 160) if options.quick else (80, 512, 512))
    with tempfile.TemporaryDirectory() as scratch:
        result = volume.analyze(image, device=options.device, spacing_um=spacing_um)
        review, rng = StackReview(result, Path(scratch), device=options.device), np.random.default_rng(options.seed)
        voxels = iter(review.questions())
        shape = " x ".join(map(str, truth.shape))
        edit = seconds(lambda: (review.toggle(next(voxels)), review.revised()), 3)
        record("A click, saved, and its verdict", edit, "s", note=f"simulated, {shape}")
        for _ in range(CLICKS_A_RETRAINING):
            click(review, truth, rng)
        retraining = seconds(lambda: (review.retrain(), review.revised()), 1, warm=False)
        record("Retraining, the new proposal, saved, and its verdict", retraining, "s", at_most=2)


def main():
    options = arguments(__doc__)
    if options.data:
        embryo(options.data / "volume" / "embryo", options)
    dim_cars(options)
    latency(options)


if __name__ == "__main__":
    main()
