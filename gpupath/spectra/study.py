"""Many labelled sites: as the user's arrays or from a manifest, and then as one table of features."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gpupath.errors import Error, suggestion
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row
from gpupath.io.tables.delimited import spellings
from gpupath.keywords import takes
from gpupath.learn.folds import Fold, grouped, require_subjects
from gpupath.options import split
from gpupath.pipeline import Measure, provenance
from gpupath.pipeline.copies import Cohort
from gpupath.pipeline.rows import Grouping, study_rows
from gpupath.pipeline.study import in_process
from gpupath.pipeline.training import Circumstances, circumstances
from gpupath.records import INDETERMINATE
from gpupath.records.signature import Signature, sketch
from gpupath.spectra.calibrate import scatter
from gpupath.spectra.calibrate.calibration import level_steps, mismatch
from gpupath.spectra.calibrate.preparation import prepare
from gpupath.spectra.calibrate.quality import reasons_against
from gpupath.spectra.classify.combinations import require_feasible
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.facts import Facts
from gpupath.spectra.measurement import (
    UNTITLED,
    Channel,
    Measurement,
    as_axis,
    as_channels,
    as_numbers,
    as_text,
    excitations,
    is_lone,
    name_of,
    resample,
)
from gpupath.spectra.results import Result
from gpupath.spectra.settings import NAME, Selection, Settings

_COVERED = 0.8
"""A point is a feature if this share of the sites that have its channel have it."""
_CHECKS = ("rayleigh_nm", "raman_nm", "crop", "repair_spikes", "standards_hours", "quality_checks")
"""The settings that decide which sites are flagged."""


class Origin(NamedTuple):
    """What is known of a site that has been calibrated and checked."""

    name: str
    signature: Signature
    reasons: tuple[str, ...]
    applied: tuple[str, ...]
    """Its calibration steps."""
    known: Circumstances | None = None
    """What else its row and its file say, such as its centre and its day."""

    @classmethod
    def of(cls, row: Row, result: Result) -> "Origin":
        applied = tuple(result.calibration)
        return cls(row.name, result.signature, result.verdict.reasons, applied, circumstances(row, result))


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Labelled sites on one axis, already calibrated or with no standards. Arrays may be anything that NumPy takes.

    Example:
        >>> study = spectra.Study(counts[:, None], ["raman"], shifts, labels, patients, unit="1/cm")
        >>> model = spectra.train(study)
    """

    intensity: np.ndarray
    """(site, channel, emission), NaN where not measured."""
    channels: tuple[Channel, ...]
    """For each, its excitation in nm or its name."""
    emission_nm: np.ndarray
    """The axis, in `unit`."""
    labels: np.ndarray
    """Each site's class."""
    subjects: np.ndarray | None = None
    """Whose each site is."""
    unit: str = "nm"
    separations_mm: Mapping[str, float] = field(default_factory=dict)
    """The reflectance channels."""
    simulated: bool = False
    origins: Sequence[Origin] | None = None
    """Given by `read_study`. Without them, each site is checked before it is used."""
    checked_with: Settings | None = None
    """The settings that gave the `origins`."""

    def __post_init__(self) -> None:
        channels, (axis, order) = as_channels(self.channels), as_axis(self.emission_nm)
        labels = _texts("labels", self.labels, np.size(self.labels))
        if not len(labels) or INDETERMINATE in np.char.lower(labels):
            raise Error(f"A study needs sites, and none labelled {INDETERMINATE!r}, which is a verdict.")
        if self.origins is not None and len(self.origins) != len(labels):
            raise Error(f"There are {len(self.origins)} origins for {len(labels)} sites. Give one a site, or None.")
        values = {
            "channels": channels,
            "emission_nm": axis,
            "labels": labels,
            "intensity": as_numbers("intensity", self.intensity, (len(labels), len(channels), len(axis)))[..., order],
            "subjects": None if self.subjects is None else _texts("subjects", self.subjects, len(labels)),
        }
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        classes = dict(Counter(self.labels.tolist()))
        return f"<study of {len(self.labels)} sites and {len(self.channels)} channels: {classes}>"


StudyLike: TypeAlias = Study | PathLike | Sequence[Row]


def _texts(name: str, values: Any, count: int) -> np.ndarray:
    """As text. Spellings that differ only in letter case or spacing are one, as in a manifest."""
    given = np.asarray(values, object)
    if given.shape != (count,) or pd.isna(given).any() or not all(texts := [as_text(each) for each in given]):
        raise Error(f"{name} must hold one value for each of the {count} sites, and no empty one.")
    usual = spellings(texts)
    return np.array([usual[text] for text in texts], str)


@takes(settings=Settings, facts=Facts, grouping=Grouping)
def read_study(
    manifest: PathLike | Sequence[Row], row_subjects: bool = False, measure: Measure | None = None, **options: Any
) -> Study:
    """Read, calibrate and check the sites of a manifest once, for any number of searches and trainings.

    Args:
        manifest: a table with a site a row, and the columns `path`, `label` and `subject`.
        row_subjects: take each row that names no subject as a subject of its own.
        measure: gives the rows' results from elsewhere, such as a cluster.

    Returns:
        The sites, on the axis that most of them have.

    Example:
        >>> study = spectra.read_study("study/manifest.csv")
        >>> study.intensity.shape  # (site, channel, emission)
    """
    given, facts, grouping = split(options | {"row_subjects": row_subjects}, Settings, Facts, Grouping)
    settings = Settings.parse(given)
    rows = study_rows(NAME, manifest, ["label"], Grouping.parse(grouping))
    results = (measure or in_process(NAME, "cpu"))(rows, None, given | facts)
    return replace(_from_results(rows, results), checked_with=settings)


def _from_results(rows: Sequence[Row], results: Iterable[Result]) -> Study:
    """Sites are brought onto the axis that most of them have. A channel that one lacks is NaN there."""
    origins, spectra, simulated = [], [], False
    for row, result in zip(rows, results, strict=True):
        origins.append(Origin.of(row, result))
        spectra.append((result.facts, result.emission_nm, result.unmasked))
        simulated |= result.simulated
    if len(units := {facts["unit"] for facts, _, _ in spectra}) > 1:
        raise Error(f"The sites of a study must share the unit of their axis, and these have {sorted(units)}.")
    axis = np.frombuffer(Counter(own.tobytes() for _, own, _ in spectra).most_common(1)[0][0])
    channels = list(dict.fromkeys(channel for facts, _, _ in spectra for channel in facts["channels"]))
    separations = {name: mm for facts, _, _ in spectra for name, mm in facts["separations_mm"].items()}
    if len(channels) > 1 and all(is_lone(facts["channels"], separations) for facts, _, _ in spectra):
        channels = [UNTITLED]  # exports are often titled after their sample
    intensity = np.full((len(rows), len(channels), len(axis)), np.nan)
    for site, (facts, own, values) in zip(intensity, spectra, strict=True):
        places = [channels.index(channel) for channel in facts["channels"]] if len(channels) > 1 else [0]
        site[places] = values if np.array_equal(own, axis) else resample(own, values, axis, tolerant=True)
    labels, subjects = np.array([(row.label, row.subject) for row in rows]).T
    return Study(intensity, tuple(channels), axis, labels, subjects, units.pop(), separations, simulated, origins)


def checked(
    study: StudyLike, settings: Settings, facts: Mapping[str, Any], grouping: Grouping, measure: Measure | None = None
) -> tuple[Study, np.ndarray, Sequence[Origin]]:
    """Any form of study as arrays, with the subject and the origin of each site."""
    if not isinstance(study, Study):
        study = read_study(
            study_rows(NAME, study, ["label"], grouping), measure=measure, **settings.model_dump(), **facts
        )
    elif facts:
        raise Error(f"{', '.join(facts)} describes files, and a Study has been read already. Leave it out.")
    for name in _CHECKS if study.checked_with else ():
        if (used := getattr(study.checked_with, name)) != getattr(settings, name):
            raise Error(f"The study was read with {name}={used!r}. Give the same settings to read_study.")
    if study.subjects is None and not grouping.row_subjects:
        raise Error("The study has no subjects. Give them, or row_subjects=True if every site is another subject.")
    origins = study.origins
    if origins is None:
        intensity, origins = study.intensity.copy(), []
        for number, own in enumerate(intensity):
            site = Measurement(study.channels, study.emission_nm, own, study.unit, study.separations_mm)
            site, calibrated, _ = prepare(site, settings)
            reasons = tuple(reasons_against(site, calibrated, settings.quality_checks))
            signature = Signature(provenance.checksum(site.emission_nm, own), sketch(own))
            origins.append(Origin(f"site {number}", signature, reasons, ()))
            own[:] = calibrated.intensity
        study = replace(study, intensity=intensity)
    subjects = np.array([each.signature.checksum for each in origins]) if study.subjects is None else study.subjects
    return study, subjects, origins


@dataclass(frozen=True, eq=False)
class Sites:
    """A study's features, ready to learn from."""

    layout: Layout
    x: np.ndarray
    """(site, feature), NaN where a flagged site lacks one."""
    labels: np.ndarray
    subjects: np.ndarray
    """Of each site. Subjects that share an identical site go by one name, so that no fold parts them."""
    everyone: list[str]
    """The names of all subjects."""
    origins: Sequence[Origin]
    """With every reason why a site is not to be learned from."""
    applied: list[str]
    """The calibration steps that most sites had."""
    reflectance: Sequence[str]
    simulated: bool
    kept: np.ndarray
    """Where each site is in the study, whose copies are left out."""
    note: str
    """What was done about sites with the same data."""

    @property
    def usable(self) -> np.ndarray:
        return np.array([not origin.reasons for origin in self.origins])

    def folds(self, count: int, seed: int) -> list[Fold]:
        """Of whole subjects. Flagged sites are a stratum, so that no fold takes all the usable subjects of a class."""
        strata = 2 * np.unique(self.labels, return_inverse=True)[1] + ~self.usable
        return grouped(strata, self.subjects, count, seed)

    @property
    def left_out(self) -> pd.DataFrame:
        """The sites that are not learned from, and why."""
        rows = zip(self.origins, self.subjects, self.labels, strict=True)
        flagged = [
            (each.name, subject, label, "; ".join(each.reasons)) for each, subject, label in rows if each.reasons
        ]
        return pd.DataFrame(flagged, columns=["site", "subject", "label", "reasons"], dtype=str)


def sites_of(
    source: StudyLike, settings: Settings, facts: Mapping[str, Any], options: Selection, measure: Measure | None = None
) -> Sites:
    """The features of a study, after checking that enough of its sites are usable to validate on."""
    require_feasible(len(options.channels or _first_channels(source, facts, options)), options.max_channels)
    study, subjects, origins = checked(source, settings, facts, options, measure)
    layout = _layout(study, settings, options.channels)
    x = layout.features(study.channels, study.emission_nm, study.unit, study.intensity)
    applied = list(Counter(origin.applied for origin in origins).most_common(1)[0][0])
    level = settings.calibrated_level
    if level and applied and (lacking := [step for step in level_steps(layout.channels) if step not in applied]):
        raise Error(
            f"calibrated_level needs the calibration step(s) {', '.join(lacking)}, and the sites had only "
            f"{', '.join(applied)}. Give those standards, or leave the option out."
        )
    origins = [
        origin._replace(
            reasons=(*origin.reasons, *mismatch(origin.applied, applied, layout.channels, level), *layout.gaps(own))
        )
        for origin, own in zip(origins, x, strict=True)
    ]
    require_subjects(study.labels, subjects)
    # Flagged sites may be alike for no fault of the manifest's: a detector that gave only zeros, say.
    signatures = [Signature(None) if each.reasons and not each.signature.sketch else each.signature for each in origins]
    cohort = Cohort.of(subjects.tolist(), study.labels.tolist(), signatures)
    kept = np.flatnonzero(cohort.kept)
    labels, groups, origins = study.labels[kept], cohort.groups[kept], [origins[index] for index in kept]
    reflectance, everyone = list(study.separations_mm), sorted(set(subjects.tolist()))
    sites = Sites(
        layout, x[kept], labels, groups, everyone, origins, applied, reflectance, study.simulated, kept, cohort.note
    )
    usable = sites.usable
    with cohort.explaining():
        require_subjects(labels, groups)
    subject_counts = [len(set(groups[usable & (labels == name)])) for name in np.unique(labels)]
    if usable.mean() < 0.5 or min(subject_counts) < 3:
        reasons = [(reason, origin.name) for origin in origins for reason in origin.reasons]
        kind = Counter(reason.partition(":")[0] for reason, _ in reasons).most_common(1)[0][0]
        example = next(f"{name} ({reason})" for reason, name in reasons if reason.startswith(kind))
        raise Error(
            f"{(~usable).sum()} of the {len(usable)} sites are flagged, most like {example}, which leaves too few "
            "to validate on. Mend them, or see the options --channels and --no-quality-checks."
        )
    return sites


def _first_channels(source: StudyLike, facts: Mapping[str, Any], grouping: Grouping) -> Sequence[Channel]:
    """Enough to refuse a search before a whole archive has been read."""
    if isinstance(source, Study):
        return source.channels
    return read_study(study_rows(NAME, source, ["label"], grouping)[:1], **facts).channels


def _layout(study: Study, settings: Settings, wanted: Sequence[str] | None) -> Layout:
    known = [name_of(channel) for channel in study.channels]
    for name in set(wanted or ()) - set(known):
        raise Error(f"The study has no channel {name!r}. {suggestion(name, known)}")
    measured = ~np.isnan(study.intensity)
    points = measured.sum(axis=0) >= np.maximum(_COVERED * measured.any(axis=2).sum(axis=0), 1)[:, None]
    points &= ~scatter.masked(excitations(study.channels), study.emission_nm, study.unit, settings)
    rows = [row for row, name in enumerate(known) if (name in wanted if wanted else points[row].sum() > 1)]
    if empty := [known[row] for row in rows or range(len(known)) if points[row].sum() < 2]:
        raise Error(
            f"Nothing is left of channel {', '.join(empty)} once it is cropped and its scatter masked. A channel that "
            "is a number is an excitation in nm: give other channels names."
        )
    scaling, lone = (settings.scale_to_peak, settings.calibrated_level), is_lone(study.channels, study.separations_mm)
    return Layout(study.channels, study.emission_nm, study.unit, points, *scaling, lone).only(rows)[0]
