"""Correcting the nuclei of a stack, and teaching the selector by doing so."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpupath import volume
from gpupath.device import choose, to_host
from gpupath.errors import Error
from gpupath.io.annotations import Points, read_label_image, read_points, write_label_image, write_points
from gpupath.pipeline.analysis import settings_for
from gpupath.records import Model
from gpupath.viewer import regions
from gpupath.viewer.folder import LabelFiles
from gpupath.viewer.regions import Voxel
from gpupath.volume.classify.method import FIRST, method_of
from gpupath.volume.nuclei import segment
from gpupath.volume.results import Result
from gpupath.volume.segment import outlines
from gpupath.volume.segment.candidates import on_the_host, with_one_at
from gpupath.volume.segment.examples import HOPELESS, SPECK
from gpupath.volume.segment.frames import holding, winners
from gpupath.volume.selector import Selector, examples_from_points


class _Step(NamedTuple):
    """New ids for a region of the label image, and all of the marks."""

    region: np.ndarray
    ids: ArrayLike
    marks: dict[Voxel, bool]


class StackReview:
    """A stack's nuclei while they are corrected. Each edit is on the disk when its method returns, or is not made.

    An edit leaves a mark in the middle of each nucleus that it touched, and a negative one where it removed a nucleus.
    The marks teach the selector, and a nucleus that has one is never changed by `retrain`.
    """

    def __init__(self, result: Result, folder: Path, model: Model | None = None, device: str = "auto") -> None:
        asked = {name: value for name, value in result.settings.items() if model is None or name in model.settings}
        settings = settings_for(volume.Settings, asked, model)
        self.result, self.model = result, model
        self.image, self.spacing_um = to_host(result.image), tuple(result.spacing_um)
        found = segment(choose(device).device.upload(self.image), self.spacing_um, settings)
        self.diameter_um = float(found.settings.diameter_um or 0)
        """That nuclei are looked for at."""
        searched = replace(result, settings=found.settings.model_dump(mode="json", exclude={"segmenter"}))
        self.files = LabelFiles(searched, folder, {"annotations": ".marks.csv", "nuclei": ".nuclei.ome.tif"})
        marks, nuclei = self.files.paths.values()
        self.shape = self.image.shape[:3]
        start = read_label_image(nuclei, self.shape) if nuclei.exists() else to_host(result.nuclei)
        self.nuclei = np.array(start, np.int32, order="C")
        points = read_points(marks, self.shape) if marks.exists() else Points(np.empty((0, 3)), np.empty(0, bool))
        voxels = np.rint(points.voxels).clip(0, np.array(self.shape) - 1).astype(int).tolist()
        self.marks: dict[Voxel, bool] = dict(zip(map(tuple, voxels), points.is_nucleus.tolist(), strict=True))
        self._complete = points.complete
        self._undo: list[_Step] = []

        self.supervoxels: np.ndarray = to_host(found.supervoxels)
        self._candidates = on_the_host(found.candidates)
        self._frames = found.candidates.grid.to_voxels(found.candidates.frames)
        taught = model and model.parameters.get("selector")
        self._start = Selector.from_tree(taught) if taught else None
        self._refit()

    @property
    def points(self) -> Points:
        """The marks, as annotations."""
        return Points(np.reshape(list(self.marks), (-1, 3)), np.array(list(self.marks.values()), bool), self._complete)

    def toggle(self, voxel: Voxel) -> None:
        """Remove the nucleus at `voxel`, or add one if there is none."""
        self.answer(voxel, not self.nuclei[self._inside(voxel)])

    def answer(self, voxel: Voxel, is_nucleus: bool) -> None:
        """Say whether `voxel` lies in a nucleus, and make it so."""
        voxel = self._inside(voxel)
        present = int(self.nuclei[voxel])
        if present:
            self._paint(regions.under(self.nuclei, voxel), present if is_nucleus else 0)
        elif is_nucleus:
            self._paint(self._grown_from(voxel), self._new_id())
        else:
            self._do(_Step(np.empty(0, int), 0, self.marks | {voxel: False}))

    def toggle_supervoxel(self, voxel: Voxel) -> None:
        """Take the supervoxel at `voxel` out of its nucleus; or give it to the one that it touches, or to a new one."""
        present = self.nuclei[self._inside(voxel)]
        region = regions.under(self.supervoxels, voxel)
        region = region[self.nuclei.flat[region] == present]
        self._paint(region, 0 if present else regions.neighbour(self.nuclei, region) or self._new_id())

    def split(self, first: Voxel, second: Voxel) -> None:
        """Cut a nucleus halfway between two of its voxels."""
        if len(self._nuclei_at(first, second)) != 1 or tuple(first) == tuple(second):
            raise Error("To split a nucleus, click the middle of each of its two parts.")
        whole = regions.under(self.nuclei, first)
        self._paint(regions.far_side(whole, self.shape, self.spacing_um, first, second), self._new_id())

    def merge(self, first: Voxel, second: Voxel) -> None:
        """Make one nucleus of those at two voxels."""
        if len(self._nuclei_at(first, second)) != 2:
            raise Error("To merge, click two different nuclei.")
        self._paint(regions.under(self.nuclei, second), self.nuclei[first])

    def redraw(self, nuclei: np.ndarray) -> None:
        """Take over a copy of `nuclei` that was painted on."""
        region = np.flatnonzero(nuclei != self.nuclei)
        if len(region):
            self._paint(region, nuclei.flat[region])

    def retrain(self) -> None:
        """Let the selector, as the marks have taught it, choose again wherever there is no mark.

        Outlines stay as the model draws them. `volume.train` learns new ones from the nuclei that were marked.
        """
        if self.model and method_of(self.result) == FIRST:
            raise Error("This result's nuclei were found by an earlier method. Analyze the stack again to retrain.")
        proposed, points = self._selector.draw(self._candidates), self.points
        yes, no = (tuple(points.voxels[points.is_nucleus == kind].astype(int).T) for kind in (True, False))
        nuclei = regions.fitted_around(proposed, self.nuclei, kept=self.nuclei[yes], refused=proposed[no])
        region = np.flatnonzero(nuclei != self.nuclei)
        if len(region):
            self._do(_Step(region, nuclei.flat[region], self.marks))

    def undo(self) -> None:
        """Take back the last edit or retraining."""
        if not self._undo:
            raise Error("There is nothing to undo.")
        self._save(self._undo[-1])
        self._undo.pop()

    def questions(self) -> list[Voxel]:
        """The middles of the candidates that have no mark, the least certain first."""
        rows = winners(self._candidates.frames, self._candidates.features["score"], HOPELESS)
        rows = rows[np.argsort(np.abs(self._scores[rows]), kind="stable")]
        marked = [row for voxel in self.marks for row in holding(self._frames, voxel)]
        rows = rows[~np.isin(rows, marked)]
        settled = {self.nuclei[voxel] for voxel in self.marks} - {0}
        unmarked = (voxel for voxel in map(tuple, self._centres(rows).tolist()) if voxel not in self.marks)
        return [voxel for voxel in unmarked if self.nuclei[voxel] not in settled]

    def revised(self) -> Result:
        """The result, and so the verdict, for the nuclei as they are now."""
        return volume.revise(self.result, self.nuclei.copy(), self.model, "cpu")

    def _refit(self) -> None:
        points = self.points
        examples = examples_from_points(self._candidates, points.voxels, points.is_nucleus, points.complete)
        self._selector = Selector.fit([examples], self._start)
        self._scores = self._selector.scores(self._candidates)

    def _grown_from(self, voxel: Voxel) -> np.ndarray:
        """The free part of a whole nucleus around a free voxel: of the best candidate, or else of one that is made."""
        candidates, outline = self._candidates, self._selector.outline
        rows = holding(self._frames, voxel)
        rows = rows[
            (self.nuclei[tuple(self._centres(rows).T)] == 0) & (candidates.features["relative_size"][rows] > SPECK)
        ]
        rows = rows[np.argsort(-candidates.features["score"][rows], kind="stable")]
        pieces = self._selector.choose(candidates)
        for row in rows[:1]:
            own = pieces.rows[np.isin(pieces.ids, pieces.ids[pieces.rows == row])] if row in pieces.rows else rows[:1]
            drawn = outlines.draw(candidates, outlines.Pieces(own, np.ones(len(own), int)), outline)
            if drawn[voxel]:
                return np.flatnonzero((drawn > 0) & (self.nuclei == 0))
        drawn = outlines.draw(with_one_at(candidates, voxel), outlines.Pieces(np.array([0]), np.array([1])), outline)
        drawn[voxel] = 1
        return np.flatnonzero((drawn > 0) & (self.nuclei == 0))

    def _centres(self, rows: np.ndarray) -> np.ndarray:
        return np.rint(self._frames[rows, :, 3]).clip(0, np.array(self.shape) - 1).astype(int)

    def _inside(self, voxel: Sequence[int]) -> Voxel:
        if len(voxel) != 3 or not all(0 <= index < size for index, size in zip(voxel, self.shape, strict=True)):
            raise Error(f"The voxel {tuple(voxel)} is outside the stack, whose shape is {self.shape}.")
        return tuple(map(int, voxel))

    def _nuclei_at(self, *voxels: Voxel) -> set[int]:
        """Their ids; none unless every voxel is in one."""
        ids = {int(self.nuclei[self._inside(voxel)]) for voxel in voxels}
        return set() if 0 in ids else ids

    def _new_id(self) -> int:
        return int(self.nuclei.max()) + 1

    def _paint(self, region: np.ndarray, ids: ArrayLike) -> None:
        """Give a region new ids, and mark afresh every nucleus that gains or loses by it."""
        before, after = self.nuclei, self.nuclei.copy()
        after.flat[region] = ids
        touched = set(np.union1d(before.flat[region], ids).tolist()) - {0}
        marks = {voxel: kind for voxel, kind in self.marks.items() if not {before[voxel], after[voxel]} & touched}
        for number in sorted(touched):
            if len(remaining := np.flatnonzero(after == number)):
                marks[regions.middle(remaining, self.shape)] = True
            elif not after[former := regions.middle(region[before.flat[region] == number], self.shape)]:
                marks[former] = False
        self._do(_Step(region, ids, marks))

    def _do(self, step: _Step) -> None:
        self._undo.append(self._save(step))

    def _save(self, step: _Step) -> _Step:
        """Take a step, on the disk too, and give the step back."""
        back = self._take(step)
        try:
            with self.files.saving():
                marks, nuclei = self.files.paths.values()
                simulated = self.result.simulated
                write_label_image(nuclei, self.nuclei, self.spacing_um, simulated=simulated, overwrite=True)
                write_points(marks, self.points, overwrite=True)
        except BaseException:
            self._take(back)
            raise
        self._refit()
        return back

    def _take(self, step: _Step) -> _Step:
        back = _Step(step.region, self.nuclei.flat[step.region], self.marks)
        self.nuclei.flat[step.region], self.marks = step.ids, step.marks
        return back
