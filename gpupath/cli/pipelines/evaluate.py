"""`gpupath PIPELINE evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from cyclopts import Parameter
from pydantic import create_model

from gpupath.cli.options import (
    Command,
    DeviceOption,
    JsonOption,
    ManifestArgument,
    PrevalenceOption,
    with_options,
)
from gpupath.cli.output import say, warn
from gpupath.cli.pipelines.batch import SchedulerOption, WorkersOption, measuring
from gpupath.errors import Error
from gpupath.io.store.atomic import new_folder
from gpupath.io.tables.delimited import write_table
from gpupath.learn.statistics import differences, statistics
from gpupath.options import Options
from gpupath.pipeline import Pipeline
from gpupath.pipeline.analysis import open_model
from gpupath.pipeline.rows import Grouping


def evaluate_command(steps: Pipeline) -> Command:
    fields = steps.Settings.model_fields
    own: dict[str, Any] = {name: (fields[name].annotation, fields[name]) for name in steps.Settings.NEVER_FROM_A_MODEL}

    @with_options(study=Grouping, specimen=steps.PerSpecimen, analysis=create_model("Own", __base__=Options, **own))
    def evaluate(
        manifest: ManifestArgument,
        /,
        *,
        model: Annotated[Path, Parameter(help="A model from `train`.")],
        against: Annotated[Path | None, Parameter(help="Another model, to compare on the same subjects.")] = None,
        out: Annotated[Path | None, Parameter(help="A new folder, for the report and its tables.")] = None,
        prevalence: PrevalenceOption = None,
        results: Annotated[Path | None, Parameter(help="A folder to keep measured specimens in, for reuse.")] = None,
        device: DeviceOption = "auto",
        scheduler: SchedulerOption = None,
        workers: WorkersOption = None,
        as_json: JsonOption = False,
        **options: Any,
    ) -> None:
        """Test a model on subjects that it was not trained on."""
        models = [open_model(each, steps.NAME) for each in (model, against) if each]
        if prevalence and not (models[0].validation and models[0].validation.positive):
            raise Error("Predictive values need a model that was trained with --positive CLASS.")
        folder = out and new_folder(out)
        with measuring(steps, results, device, scheduler, workers) as measure:
            validation, *other = (steps.evaluate(manifest, each, device, measure, **options) for each in models)
        tables = {"statistics": statistics(validation, prevalence)}
        tables |= {"differences": differences(validation, *other)} if other else {}
        if as_json:
            records = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
            say(json.dumps(validation.summary() | records))
        else:
            say(validation, "", *_lines(tables["statistics"][1:]))
            if other:
                say("", f"Less the figures of {against}:", *_lines(tables["differences"]))
        if folder:
            from gpupath.report import evaluation
            from gpupath.report.page import write_page

            tables |= {"confusion": validation.confusion_table().reset_index(), "cases": validation.predictions}
            tables |= {"subjects": validation.by_subject.predictions} if validation.by_subject else {}
            for name, table in tables.items():
                write_table(table, folder / f"{name}.csv")
            chapter = evaluation(validation, models[0], next(iter(other), None), prevalence)
            (warn if as_json else say)(f"Report: {write_page([chapter], folder / 'report.html')}")

    return evaluate


def _lines(table: pd.DataFrame) -> list[str]:
    return [f"  {row.figure}: {row.value:.3f} ({row.low:.3f} to {row.high:.3f})" for row in table.itertuples()]
