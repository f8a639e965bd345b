"""`gpupath PIPELINE ...`: the same commands for every pipeline, built from its protocol."""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from gpupath import PIPELINES, pipeline
from gpupath.cli.options import (
    Command,
    DeviceOption,
    JsonOption,
    ManifestArgument,
    ModelOption,
    OverwriteOption,
    with_options,
)
from gpupath.cli.output import objects_in, say
from gpupath.cli.pipelines.batch import SchedulerOption, WorkersOption, batch_command, measuring
from gpupath.cli.pipelines.evaluate import evaluate_command
from gpupath.cli.pipelines.live import live_command
from gpupath.io.manifest import PATH_COLUMNS
from gpupath.io.store.atomic import check_writable
from gpupath.io.store.sources import files_behind, refuse_source
from gpupath.kernels import one_specimen
from gpupath.pipeline import Pipeline
from gpupath.pipeline.rows import StudySources


def _simulate(steps: Pipeline) -> Command:
    @with_options(simulation=steps.Simulation)
    def simulate(folder: Annotated[Path, Parameter(help="A new folder.")], /, **options: Any) -> None:
        """Write a simulated, labelled study with its manifest.csv and a rig.toml of simulated instruments."""
        say(f"Simulated study: {steps.simulate(folder, **options)}")

    return simulate


def _analyze(steps: Pipeline) -> Command:
    @with_options(specimen=steps.PerSpecimen, analysis=steps.Settings)
    def analyze(
        specimen: Annotated[Path, Parameter(name="INPUT", help="A file, a folder or a .raw.h5 recording.")],
        /,
        *,
        model: ModelOption = None,
        out: Annotated[Path | None, Parameter(help="Where to save the result (.h5).")] = None,
        device: DeviceOption = "auto",
        as_json: JsonOption = False,
        overwrite: OverwriteOption = False,
        **options: Any,
    ) -> None:
        """Measure one specimen and, with a model, classify it."""
        if out:
            refuse_source(out, files_behind([specimen, model, *map(options.get, PATH_COLUMNS)], steps.companions))
            check_writable(out, overwrite)
        with one_specimen():
            result = steps.analyze(specimen, model, device, **options)
        if out:
            result.save(out, overwrite)
        if as_json:
            say(json.dumps(result.summary()))
            return
        used = result.provenance["device"]
        say(f"{specimen.name}: {result.verdict}")
        why = f" ({used['reason']})" * (device == "auto")
        say(f"{objects_in(result)}{sum(result.timings.values()):.2f} s on {used['hardware']}{why}")
        if estimated := result.facts.get("estimated"):
            say("Estimated: " + ", ".join(f"{name} {result.settings[name]}" for name in estimated))

    return analyze


def _train(steps: Pipeline) -> Command:
    @with_options(training=steps.Training, specimen=steps.PerSpecimen, analysis=steps.Settings)
    def train(
        manifest: ManifestArgument,
        /,
        *,
        out: Annotated[Path, Parameter(help="Where to save the model (.h5).")],
        results: Annotated[
            Path | None,
            Parameter(help="Where measured specimens are kept for reuse. By default gpupath-results, beside --out."),
        ] = None,
        device: DeviceOption = "auto",
        scheduler: SchedulerOption = None,
        workers: WorkersOption = None,
        as_json: JsonOption = False,
        overwrite: OverwriteOption = False,
        **options: Any,
    ) -> None:
        """Fit a model, validate it on held-out subjects, and print the figures."""
        cases, sources = out.with_suffix(".cases.csv"), StudySources(steps.NAME, manifest, options)
        for output in (out, cases):
            refuse_source(output, sources())
            check_writable(output, overwrite)
        with measuring(steps, results or out.parent / "gpupath-results", device, scheduler, workers) as measure:
            model = steps.train(manifest, device, measure, **options)
        model.sources = sources  # the same files, which may have been found already
        model.save(out, overwrite)
        if model.validation:
            model.save_cases(cases, overwrite)
        if as_json:
            say(json.dumps(model.validation.summary() if model.validation else {}))
        else:
            say(*filter(None, [model.validation]), f"Saved {model} as {out}")
            if model.validation:
                say(f"The model names nobody. Its named cases, which are to stay at the lab, are in {cases}")

    return train


def __getattr__(name: str) -> App:
    """The commands of the pipeline `name`."""
    if name not in PIPELINES:
        raise AttributeError(name)
    app = App(name=name, help=PIPELINES[name])
    for order, command in enumerate([_simulate, _analyze, _train, evaluate_command, batch_command, live_command]):
        app.command(command(pipeline.get(name)), sort_key=order)
    if name == "spectra":
        text = "Find the channels that best tell each pair of classes apart."
        app.command("gpupath.cli.pipelines.search:search", name="search", help=text)
    return app
