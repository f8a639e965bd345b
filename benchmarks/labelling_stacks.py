"""What 30 clicks on one stack do for the others, on simulated CARS that is made hard.

A scripted labeller works through `StackReview`, answering from the true labels, and `volume.train` reads what it saved.
"""

import tempfile
from pathlib import Path

import numpy as np
from common import arguments, record, seconds
from volume_sets import errors, f1, match, simulated, with_vacuoles

from gpupath import volume
from gpupath.device import choose
from gpupath.io.images.stacks import write_stack
from gpupath.viewer import StackReview, regions
from gpupath.volume.segment import examples, frames, outlines
from gpupath.volume.selector import Selector

CLICKS, CLICKS_A_RETRAINING = 30, 5
HARD_F1 = 0.85
IOU = 0.2
"""Clicks teach which nuclei there are, and not how wide a lab draws them."""


def answer_a_question(review, case, rng):
    """Say whether the least certain candidate's middle is in a nucleus. False if nothing is asked."""
    for voxel in review.questions()[:1]:
        review.answer(voxel, bool(case.truth[voxel]))
        return True
    return False


def mend_an_error(review, case, rng):
    """Remove a false nucleus or add a missed one, drawn at random. False if there is none that a click would mend."""
    pairs = match(review.nuclei, case, IOU)
    wrong = [(review.nuclei, number) for number in pairs.false] + [(case.truth, number) for number in pairs.missed]
    for labels, number in (wrong[index] for index in rng.permutation(len(wrong))):
        voxel = regions.middle(np.flatnonzero(labels == number), labels.shape)
        tried = any(labels[mark] == number for mark in review.marks)
        if not tried and bool(case.truth[voxel]) != bool(review.nuclei[voxel]):
            review.toggle(voxel)
            return True
    return False


def taught_by(case, habits, device, rng):
    """The selector that `train` makes of the clicks, and their number. Each is made by the first habit that can."""
    settings = {"diameter_um": case.diameter_um, "polarity": case.polarity}
    with tempfile.TemporaryDirectory() as scratch:
        write_stack(path := Path(scratch, "stack.ome.tif"), case.image.astype(np.uint16), case.spacing_um)
        review = StackReview(volume.analyze(path, device=device, **settings), Path(scratch, "labels"), device=device)
        clicks = 0
        while clicks < CLICKS and any(habit(review, case, rng) for habit in habits):
            clicks += 1
            if clicks % CLICKS_A_RETRAINING == 0:
                review.retrain()
        model = volume.train(review.files.manifest, device, **settings)
    return Selector.from_tree(model.parameters["selector"]), clicks


def chosen_by_truth(found, case):
    """The candidates that match a true nucleus: what no selector can much improve on."""
    rows = frames.winners(found.candidates.frames, examples.overlaps(found.candidates, case.truth).iou, IOU)
    return outlines.draw(found.candidates, outlines.Pieces(rows, np.arange(len(rows)) + 1))


def measure(name, cases, options):
    """Each stack in turn is clicked on, and the errors of all the others are counted."""
    rng, found = np.random.default_rng(options.seed), [case.segment(choose(options.device).device) for case in cases]
    before = [match(one.nuclei, case, IOU) for one, case in zip(found, cases, strict=True)]
    record(f"{name}: automatic F1", f1(before), note=f"{errors(before)} errors in {len(cases)} stacks")
    labellers = {
        "answering questions": [answer_a_question, mend_an_error],
        "mending errors": [mend_an_error, answer_a_question],
    }
    for how, habits in labellers.items():
        after, clicks = [], []
        for teacher in cases:
            selector, count = taught_by(teacher, habits, options.device, rng)
            after += [
                match(one.reselect(selector).nuclei, case, IOU)
                for one, case in zip(found, cases, strict=True)
                if case is not teacher
            ]
            clicks.append(count)
        left = errors(after) / max((len(cases) - 1) * errors(before), 1)
        note = f"F1 {f1(after):.3f}; {min(clicks)} to {max(clicks)} clicks"
        record(f"{name}: errors left after {how}", left, at_most=0.5, note=note)
    best = [match(chosen_by_truth(one, case), case, IOU) for one, case in zip(found, cases, strict=True)]
    record(f"{name}: errors left by a perfect selector", errors(best) / max(errors(before), 1))


def dimmed(cases, options):
    """Photons are dropped at random, a factor of root two at a time, until the automatic selector's F1 is low enough.

    That is what a weaker laser or a faster scan would record. The clicks have no say in where it stops.
    """
    rng, on = np.random.default_rng(options.seed), choose(options.device).device
    for share in 0.5 ** np.arange(3, 9, 0.5):
        dim = [case._replace(image=rng.binomial(case.image, share).astype(np.uint16)) for case in cases]
        if f1([match(case.segment(on).nuclei, case, IOU) for case in dim]) < HARD_F1:
            break
    record("Dim CARS, simulated: photons kept", 100 * share, "%")
    return dim


def latency(options):
    (case,) = simulated(options.seed, 1, (32, 160, 160) if options.quick else (80, 512, 512))
    result = volume.analyze(case.image, device=options.device, spacing_um=case.spacing_um)
    with tempfile.TemporaryDirectory() as scratch:
        review, note = StackReview(result, Path(scratch), device=options.device), f"simulated, {case.image.shape}"
        voxels = iter(review.questions())
        edit = seconds(lambda: (review.toggle(next(voxels)), review.revised()), 3)
        record("A click, saved, and its verdict", edit, "s", note=note)
        retraining = seconds(lambda: (review.retrain(), review.revised()), 1, warm=False)
        record("Retraining, the new proposal, saved, and its verdict", retraining, "s", at_most=2, note=note)


def main():
    options = arguments(__doc__)
    cars = simulated(options.seed, *((2, (24, 128, 128)) if options.quick else (4, (40, 192, 192))))
    measure("Dim CARS, simulated", dimmed(cars, options), options)
    rng = np.random.default_rng(options.seed)
    measure("Vacuoles, simulated", [with_vacuoles(case, rng) for case in cars], options)
    latency(options)


if __name__ == "__main__":
    main()
