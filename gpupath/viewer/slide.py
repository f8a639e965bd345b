"""Labelling the objects of a slide, one at a time."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gpupath import slide
from gpupath.errors import Error
from gpupath.io.annotations import Outlines, read_outlines, write_outlines
from gpupath.io.outlines import Outline
from gpupath.io.store import hdf5
from gpupath.slide.examples import class_of, match
from gpupath.slide.results import Result
from gpupath.slide.select.selector import labels_of
from gpupath.slide.settings import CLASSES
from gpupath.viewer.folder import LabelFiles
from gpupath.viewer.order import Learner
from gpupath.views.slide import replace_positions, vetoes_of, with_vetoes

_MEASURED = ".features.h5"
"""Beside each slide's outlines, their features, so that the next slide starts from what this one taught."""

_OF_A_RUN = ".result.h5"


class SlideReview:
    """A slide's objects while they are labelled. Each answer is on the disk when its method returns, or is not taken.

    Objects that the border cuts, or that are too large to measure, are left out: `objects` has the others.
    A cell that is labelled unsuitable is vetoed: it leaves `vetted`, and so the position list. If the result's file
    is given as `saved_at`, that follows too. Labelling the cell suitable takes the veto back.
    """

    def __init__(self, result: Result, folder: Path, saved_at: Path | None = None) -> None:
        self.result = self.vetted = result
        self._saved_at = saved_at
        self.objects = result.objects[~result.objects["at_border"] & ~result.objects["too_large"]].set_index("id")
        if self.objects.empty:
            raise Error("The result has no whole objects to label.")
        self.files = LabelFiles(result, folder, {"annotations": ".geojson"})
        path = self.files.paths["annotations"]
        saved = read_outlines(path) if path.exists() else Outlines([])
        self._complete, self._measured = saved.complete, path.with_suffix(_MEASURED)
        self._outlines: dict[int, Outline] = {}
        """By object, in the order of the answers. That of a skipped object has no class."""
        self.unmatched: list[Outline] = []
        """Saved outlines that are none of these objects, as after a change of settings. They are kept."""
        for number, outline in zip(match(result, saved.outlines).tolist(), saved.outlines, strict=True):
            if number in self.objects.index and number not in self._outlines:
                self._outlines[number] = outline
            else:
                self.unmatched.append(outline)
        self._learner = Learner(self.objects, self._earlier(folder))
        self.current: int | None = None
        """The id of the object that is asked about; None when every one has been."""
        self._advance()
        with suppress(Error):  # a result that cannot be written can still be looked at
            self._follow_vetoes()

    @property
    def answers(self) -> dict[int, bool | None]:
        """By id, in the order given: True for suitable, False for unsuitable, None for skipped."""
        return {number: _suitable(outline) for number, outline in self._outlines.items()}

    @property
    def probability(self) -> np.ndarray:
        """For each of `objects`, roughly that it is suitable, going by the answers and by the result's model."""
        return self._learner.probability

    def outline(self, number: int) -> Outline:
        """An object's outline, in the slide-map's pixels."""
        return self._outlines.get(number) or slide.outlines(self.result, [number])[number]

    def answer(self, suitable: bool | None) -> None:
        """Label the current object, and go on. None skips it, and leaves any label that it has."""
        if self.current is None:
            raise Error("Every object has been shown. Go back, or click one, to change its label.")
        outline = self.outline(self.current)
        if suitable is not None:
            outline = replace(outline, label=str(labels_of(np.array(suitable))))
        outlines = {number: each for number, each in self._outlines.items() if number != self.current}
        outlines[self.current] = outline
        with self.files.saving():
            self._keep_features(_known(outlines))
            everything = [*self.unmatched, *outlines.values()]
            write_outlines(self.files.paths["annotations"], everything, complete=self._complete, overwrite=True)
        self._outlines = outlines
        self._advance()
        self._follow_vetoes()

    def back(self) -> None:
        """Show the object that was answered before this one. Its label stays until another is given."""
        answered = list(self._outlines)
        place = answered.index(self.current) if self.current in self._outlines else len(answered)
        if place == 0:
            raise Error("There is no earlier object.")
        self.current = answered[place - 1]

    def pick(self, y_px: float, x_px: float) -> None:
        """Make the object at a pixel the current one, if there is one."""
        y, x = round(y_px), round(x_px)
        number = int(slide.label_region(self.result, y, y + 1, x, x + 1)[0, 0])
        if number in self.objects.index:
            self.current = number
        elif number:
            raise Error("The border cuts this object, or it is too large to measure, so it can teach nothing.")

    def _follow_vetoes(self) -> None:
        objects, known = self.vetted.objects, _known(self._outlines)
        before = set(vetoes_of(self.vetted))
        called_suitable = set(objects["id"][objects["label"] == CLASSES[0]])
        vetoes = (before - set(known.index)) | (set(known.index[~known]) & called_suitable)
        if vetoes != before:
            vetted = with_vetoes(self.vetted, vetoes)
            if self._saved_at:
                vetted.save(self._saved_at, overwrite=True)
                _update_positions(vetted, self._saved_at)
            self.vetted = vetted

    def _advance(self) -> None:
        known, rows_of = _known(self._outlines), self.objects.index.get_indexer
        self._learner.fit(rows_of(known.index), known.to_numpy())
        row = self._learner.least_certain(rows_of(list(self._outlines)))
        self.current = None if row is None else int(self.objects.index[row])

    def _keep_features(self, known: pd.Series) -> None:
        names = self._learner.features
        x = self.objects.loc[known.index, names].to_numpy(float)
        tree = {"settings": self.result.settings, "names": names, "x": x, "suitable": known.to_numpy()}
        hdf5.write_tree(self._measured, "table of labelled objects", tree, overwrite=True)

    def _earlier(self, folder: Path) -> list[pd.DataFrame]:
        """The labelled objects of the folder's other slides, where they were measured as these were."""
        tables = []
        for path in sorted(folder.absolute().glob(f"*{_MEASURED}")):
            if path != self._measured and path.with_name(path.name.removesuffix(_MEASURED) + ".geojson").exists():
                with hdf5.opened(path) as file:
                    tree = hdf5.read_tree(file)
                if tree["settings"] == self.result.settings:
                    tables.append(pd.DataFrame(tree["x"], columns=tree["names"]).assign(suitable=tree["suitable"]))
        return tables


def _known(outlines: dict[int, Outline]) -> pd.Series:
    """Whether each object that has a class is suitable, by id."""
    return pd.Series({number: _suitable(each) for number, each in outlines.items() if each.label}, dtype=bool)


def _suitable(outline: Outline) -> bool | None:
    return class_of(outline) == CLASSES[0] if outline.label else None


def _update_positions(result: Result, saved_at: Path) -> None:
    """A live run's `NAME.pos` never keeps a cell that its `NAME.result.h5` has vetoed."""
    listed = saved_at.with_name(saved_at.name.removesuffix(_OF_A_RUN) + ".pos")
    if saved_at.name.endswith(_OF_A_RUN) and "live" in result.provenance and listed.is_file():
        with suppress(Error) if result.cells.empty else nullcontext():  # with no cell left, no list is the right one
            replace_positions(result, listed)
