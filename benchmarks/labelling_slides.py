"""Whether 200 labels, asked for least certain first, teach as much as 1000 random ones. The slides are simulated.

A scripted labeller works through `SlideReview`, a slide after another, answering from the true outlines. The outlines
that it saved go to `slide.fit`, as they do in `train`, and accuracy is taken on the objects of other slides.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, record, seconds

from gpupath import slide
from gpupath.io.annotations import Outlines, read_outlines
from gpupath.io.outlines import Outline
from gpupath.slide.select.validation import measured
from gpupath.slide.simulator import simulated_slide
from gpupath.viewer import SlideReview


def analysed(simulation, index, device):
    """A slide's result, and a row for each of its true objects."""
    tiles, smear = simulated_slide(simulation, index)
    result = slide.analyze(tiles, device=device, pixel_um=simulation.pixel_um)
    classes = ("suitable" if kind == "isolated" else "unsuitable" for kind in smear.kinds)
    truth = Outlines([Outline([[ring]], label) for ring, label in zip(smear.outlines, classes, strict=True)], True)
    return result, slide.label_objects(result, truth).assign(subject=index)


def least_certain_first(slides, count, times):
    """The objects labelled, an equal number on each slide. One that is no true object is unsuitable."""
    tables = []
    with tempfile.TemporaryDirectory() as folder:
        for result, truth in slides:
            review, suitable = SlideReview(result, Path(folder)), set(truth.loc[truth["suitable"], "id"])
            for _ in range(count // len(slides)):
                times.append(seconds(lambda: review.answer(review.current in suitable), 1, warm=False))  # noqa: B023
            saved = read_outlines(review.files.paths["annotations"])
            tables.append(slide.label_objects(result, saved).assign(subject=truth["subject"].iloc[0]))
    return pd.concat(tables)


def accuracy(taught, unseen):
    """In percent. An object that was not detected counts as wrong."""
    selector, found = slide.fit(taught, taught["suitable"], taught["subject"]), unseen[measured(unseen)]
    return 100 * ((selector.probability(found) >= 0.5) == found["suitable"]).sum() / len(unseen)


def main():
    options = arguments(__doc__)
    subjects, objects, few, many, splits = (6, 50, 30, 120, 1) if options.quick else (20, 200, 200, 1000, 4)
    simulation, rng = slide.Simulation(seed=options.seed, objects=objects), np.random.default_rng(options.seed)
    slides = [analysed(simulation, index, options.device) for index in range(subjects)]
    figures, times = [], []
    for _ in range(splits):
        labelled, others = ([slides[index] for index in half] for half in np.split(rng.permutation(subjects), 2))
        pool, unseen = (pd.concat(truth for _, truth in half) for half in (labelled, others))
        shuffled = pool[measured(pool)].sample(frac=1, random_state=rng)
        lessons = least_certain_first(labelled, few, times), shuffled[:few], shuffled[:many]
        figures.append([accuracy(taught, unseen) for taught in lessons])
    asked, as_many, more = np.mean(figures, axis=0)
    note = f"mean of {splits} splits, each tested on {len(unseen)} objects"
    record(f"Simulated: accuracy from {few} labels, least certain first", asked, "%", note=note)
    record(f"Simulated: accuracy from {few} random labels", as_many, "%")
    record(f"Simulated: accuracy from {many} random labels", more, "%")
    worst = f"at worst {max(random - own for own, _, random in figures):.2f}"
    record("Simulated: how far the first falls short of the last", more - asked, "points", at_most=1, note=worst)
    record("An answer, saved, the refit and the next object", 1000 * np.median(times), "ms")


if __name__ == "__main__":
    main()
