"""One self-contained HTML page for a result or a model: the verdict first, then why, then provenance.

The module `gpupath.report.PIPELINE` supplies the middle, as `result_sections(result)` and `model_sections(model)`.
Where a pipeline's facts may name someone, its `anonymous(result)` takes that out first.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from gpupath import pipeline
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import PATH_COLUMNS
from gpupath.io.store.sources import refuse_source
from gpupath.learn.statistics import differences
from gpupath.records import Model, Result, Validation
from gpupath.report.methods import methods_section
from gpupath.report.names import shareable
from gpupath.report.page import Banner, Chapter, Section, provenance_section, styled, write_page
from gpupath.report.validation import figures_table, validation_section

__all__ = ["chapter", "evaluation", "write"]

_SHOWN = ("checksum", "simulated", "model", "training", "fitted_by", "device", "versions", "created")
"""The parts of a provenance that name nobody."""
_CHECKSUM_DIGITS = 8
"""A specimen goes by the start of its checksum, since its file may be named after a person."""


def write(record: Result | Model, path: PathLike, overwrite: bool = False, prevalence: float | None = None) -> Path:
    """Write the report of a result or a model as one HTML file, which names no subject, file or folder.

    With the `prevalence` of its positive class, a model's report has predictive values too.
    """
    refuse_source(path, record.sources())
    if overwrite and Path(path).is_file() and Path(path).suffix.lower() not in (".html", ".htm"):
        raise Error(f"{path} is not a page, and may be an input. A report only replaces a file that ends in .html.")
    return write_page([chapter(record, prevalence)], path, overwrite)


@styled()
def chapter(record: Result | Model, prevalence: float | None = None) -> Chapter:
    """All that a report says of one record."""
    own = _own(record)
    if isinstance(record, Result):
        record = own.anonymous(record) if hasattr(own, "anonymous") else record
        name = f"specimen {(record.checksum or '')[:_CHECKSUM_DIGITS]}".strip()
        sections = [*own.result_sections(record), methods_section(record, own), _provenance(record)]
        return Chapter(f"{record.pipeline} result: {name}", _verdict_banner(record), sections)
    record = record.anonymous()
    validated = [validation_section(record.validation, prevalence)] if record.validation else []
    sections = [*validated, *own.model_sections(record), methods_section(record, own), _provenance(record)]
    headline, trained = " / ".join(record.classes) or "No classes", f"Trained on {len(record.subjects)} subjects."
    return Chapter(
        f"{record.pipeline} model", _figures_banner(headline, [trained], record.validation, record), sections
    )


@styled()
def evaluation(
    validation: Validation, model: Model, against: Validation | None = None, prevalence: float | None = None
) -> Chapter:
    """All that a report says of a model's test on new subjects, and of another model's on the same."""
    sections = [validation_section(validation, prevalence)]
    if against:
        table = differences(validation, against)[["figure", "model", "other", "value", "low", "high"]]
        caption = "This model less the other, on the same subjects"
        sections.append(
            Section("Against the other model", [figures_table(table.rename(columns={"value": "difference"}), caption)])
        )
    sections += [methods_section(model, _own(model), validation), _provenance(model)]
    banner = _figures_banner(f"Balanced accuracy {validation.balanced_accuracy:.1%}", [], validation, model)
    return Chapter(f"{model.pipeline} model on new subjects", banner, sections)


def _own(record: Result | Model) -> ModuleType:
    return import_module(f"gpupath.report.{pipeline.get(record.pipeline).NAME}")


def _verdict_banner(result: Result) -> Banner:
    verdict = result.verdict
    reasons = (shareable(reason, result.provenance["input"], _subject(result)) for reason in verdict.reasons)
    lines = [f"{reason[0].upper()}{reason[1:]}." for reason in reasons]
    if verdict.probabilities:
        lines.append("Probability: " + ", ".join(f"{k} {p:.2f}" for k, p in verdict.probabilities.items()) + ".")
    if verdict.label is None:
        lines.append("Everything was measured. A class needs a model trained on labels.")
    cautions = ["The specimen is simulated."] * result.simulated
    cautions += ["The model was trained on simulated data."] * verdict.simulated_model
    cautions += [f"{caution[0].upper()}{caution[1:]}." for caution in verdict.cautions]
    return Banner(verdict.label or "Not classified", lines, cautions, settled=not verdict.reasons)


def _figures_banner(headline: str, lines: list[str], validation: Validation | None, model: Model) -> Banner:
    cautions = validation.cautions if validation else []
    if validation:
        lines += [line for line in str(validation).splitlines() if not line.startswith((*cautions, *validation.others))]
    simulated = ["Trained on simulated data: the figures say nothing about real tissue."] * model.simulated
    return Banner(headline, lines, [*cautions, *simulated], settled=not cautions)


def _provenance(record: Result | Model) -> Section:
    origin = {key: value for key, value in record.provenance.items() if key in _SHOWN}
    if isinstance(record, Model):
        parts = {"Record": {"identity": record.identity, **origin}, "Settings": record.settings}
    else:
        timings = {stage: f"{1000 * seconds:.1f} ms" for stage, seconds in record.timings.items()}
        facts = record.facts | {key: "a file" for key in PATH_COLUMNS if _is_a_path(record.facts.get(key))}
        parts = {"Record": origin, "Acquisition": facts, "Settings": record.settings, "Timings": timings}
    return provenance_section(parts)


def _subject(result: Result) -> str | None:
    return result.provenance.get("live", {}).get("subject")


def _is_a_path(fact: object) -> bool:
    """Such a fact may also be a word that stands for no file, as `nuclei` is `found`."""
    return isinstance(fact, str) and bool(fact) and fact not in ("found", "given")
