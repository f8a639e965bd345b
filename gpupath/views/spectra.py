"""What the console shows of a site: its spectra as they come, and then calibrated, beside the classes' means."""

from typing import ClassVar

import numpy as np

from gpupath.io.store.recording import Header, Recording
from gpupath.pipeline.acquisition import Step
from gpupath.spectra.acquisition import Plan
from gpupath.spectra.measurement import names
from gpupath.spectra.results import Result
from gpupath.views import default
from gpupath.views.pictures import Line, Plot, exposure

_MOST_LINES = 32
_MOST_CHANNELS = 3
_MEAN = "mean_"


class Frames(default.Frames):
    def __init__(self, plan: Plan, header: Header) -> None:
        super().__init__(plan, header)
        self._axis, self._steps = plan.axis_of(header.shape[1]), plan.steps(header.shape[1:])

    def one(self, frame: np.ndarray, step: Step) -> Plot:
        caption = f"{default.in_words(step)} · {exposure(frame, self.ceiling)}"
        return Plot([_line(self._axis, frame)], self.plan.unit, caption, self.ceiling)

    def so_far(self, recording: Recording) -> Plot:
        *earlier, latest = recording.frames()[-_MOST_LINES:]
        plot = self.one(latest, self._steps[recording.count - 1])
        return plot._replace(
            lines=[*(_line(self._axis, each)._replace(style="faint") for each in earlier), *plot.lines]
        )


class Findings(default.Findings):
    result: Result
    advice: ClassVar = {
        "probe slip": "Hold the probe still on the tissue, and measure again.",
        "low signal": "Check that the probe touches the tissue and that the light is on, and measure again.",
        "spike": "Measure again: a spike seldom comes twice.",
        "failed control": "Clean the probe, measure the standards again, and then the site.",
        "no power reading": "Check the power meter, and measure again.",
        "missing standard": "Add the standard to `calibrate_with` in the rig file.",
        **default.Findings.advice,
    }

    def picture(self) -> Plot:
        result = self.result
        if (table := result.tables.get("comparison")) is None:
            lines = [_line(result.emission_nm, each) for each in result.intensity[:_MOST_LINES]]
            return Plot(lines, result.unit, "The calibrated spectra")
        # The channels in which the classes differ most stand side by side, with a gap after each.
        columns = [name for name in table if name.startswith(_MEAN)]
        spread = table[columns].var(axis=1).groupby(table["channel"]).mean()
        table = table[table["channel"].isin(spread.nlargest(_MOST_CHANNELS).index)]
        gaps = np.flatnonzero(np.diff(table["channel"])) + 1
        x = np.arange(len(table) + len(gaps)) if len(gaps) else table["emission_nm"].to_numpy()

        def line(column: str) -> np.ndarray:
            return np.insert(table[column].to_numpy(), gaps, np.nan)

        lines = [Line(x, line(name), "reference", name.removeprefix(_MEAN)) for name in columns]
        lines.append(Line(x, line("site"), "main", "this site"))
        caption = "This site beside each class's mean"
        if not len(gaps):
            return Plot(lines, result.unit, caption)
        shown = names(result.channels[int(each)] for each in table["channel"].unique())
        return Plot(
            lines, "", f"{caption}, in channels {shown}" + ", where they differ most" * (len(spread) > _MOST_CHANNELS)
        )


def _line(axis: np.ndarray, spectrum: np.ndarray) -> Line:
    """A channel may have only every other point of the shared axis, and is drawn through those."""
    missing = np.pad(np.isnan(spectrum), 1)
    kept = ~missing[1:-1] | missing[:-2] | missing[2:]
    return Line(axis[kept], spectrum[kept])
