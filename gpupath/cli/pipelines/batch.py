"""`gpupath PIPELINE batch`, and the options with which `train` and `evaluate` use the same machinery."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from gpupath.cli.options import Command, DeviceOption, JsonOption, ModelOption, with_options
from gpupath.cli.output import say, warn
from gpupath.errors import Error
from gpupath.pipeline import Measure, Pipeline
from gpupath.pipeline.rows import Grouping

SchedulerOption = Annotated[str | None, Parameter(help="The address or scheduler file of a Dask cluster to run on.")]
WorkersOption = Annotated[
    int | None, Parameter(help="How many workers to start on this machine. By default, one a GPU or else one a core.")
]

_SHOWN_FAILURES = 5


def batch_command(steps: Pipeline) -> Command:
    @with_options(study=Grouping, specimen=steps.PerSpecimen, analysis=steps.Settings)
    def batch(
        source: Annotated[list[str], Parameter(help="A manifest (.csv), a folder, a quoted pattern, or files.")],
        /,
        *,
        out: Annotated[Path, Parameter(help="A folder for the results. Those that it has already are reused.")],
        model: ModelOption = None,
        compare: Annotated[Path | None, Parameter(help="An earlier run's folder: list the changed verdicts.")] = None,
        device: DeviceOption = "auto",
        scheduler: SchedulerOption = None,
        workers: WorkersOption = None,
        dashboard: Annotated[
            int | None,
            Parameter(help="A port on 127.0.0.1 for Dask's dashboard.", validator=validators.Number(gte=1, lte=65535)),
        ] = None,
        time_limit_s: Annotated[
            float | None, Parameter(help="A specimen with no answer after this long fails. By default half an hour.")
        ] = None,
        as_json: JsonOption = False,
        **options: Any,
    ) -> None:
        """Analyse many specimens, on this machine or a cluster, and write results.csv and summary.html."""
        from gpupath.batch.archive import PAGE, run

        options |= {"scheduler": scheduler, "workers": workers, "dashboard": dashboard, "compare": compare}
        options |= {} if time_limit_s is None else {"time_limit_s": time_limit_s}
        specimens = source[0] if len(source) == 1 else source
        summary = run(steps.NAME, specimens, out, model, device, **options)
        say(json.dumps(summary.figures()) if as_json else f"{summary}\nSummary: {out / PAGE}")
        for name, cause in summary.failures[:_SHOWN_FAILURES]:
            warn(f"{name}: {cause}")
        if summary.failed:
            raise Error(f"{summary.failed:,} of {summary.rows:,} specimens failed. The causes are in results.csv.")

    return batch


def measuring(
    steps: Pipeline, results: Path | None, device: str, scheduler: str | None, workers: int | None
) -> AbstractContextManager[Measure | None]:
    """How `train` or `evaluate` gets its specimens."""
    if results:
        from gpupath.batch import stored

        return stored(steps.NAME, results, device, scheduler=scheduler, workers=workers)
    if (scheduler, workers) != (None, None):
        raise Error("Workers hand over their results on the disk. Name a folder that they can reach with --results.")
    return nullcontext()
