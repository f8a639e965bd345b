"""A paragraph of methods for a paper, made from a model's or a result's own settings."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from gpupath.records import Model, Result, Validation
from gpupath.report.page import Section


def methods_section(record: Model | Result, own: ModuleType, validation: Validation | None = None) -> Section:
    """`own` is the pipeline's report, whose `METHOD` says in a sentence or two what is measured."""
    version = record.provenance.get("versions", {}).get("gpupath", "")
    sentences = [
        f"Data were analysed with the {record.pipeline} pipeline of gpupath {version}.",
        getattr(own, "METHOD", ""),
    ]
    sentences.append(f"The settings were {_listed(record.settings)}.")
    if isinstance(record, Model) and record.validation:
        trained, data = record.validation, "simulated " * record.simulated
        sentences.append(
            f"A classifier of {', '.join(record.classes)} was trained on {len(record.subjects)} {data}subjects, with "
            f"{_listed(record.provenance['training'])}. It was validated on held-out subjects ({trained.protocol})."
        )
        if trained.threshold is not None:
            sentences.append(
                f"{trained.positive} was called from a probability of {trained.threshold:.3f}. That threshold was set "
                "on the held-out calls, and each fold was scored at the one that the other subjects' calls gave."
            )
        sentences.append(f"It was then tested, unchanged, on {validation.protocol}." if validation else "")
        sentences.append(
            "The figures count every case: one whose verdict would be withheld by the class that it came nearest to, "
            "and one with no probabilities as wrong. 95% intervals are from resampling subjects, widened where need be "
            "to those of as many independent cases."
        )
    return Section("Methods", [" ".join(filter(None, sentences))])


def _listed(values: Mapping[str, Any]) -> str:
    stated = {name: value for name, value in values.items() if value not in (None, []) and "column" not in name}
    words = (
        "no " * (not value) + name if isinstance(value, bool) else f"{name} = {value}" for name, value in stated.items()
    )
    return ", ".join(words) or "the defaults"
