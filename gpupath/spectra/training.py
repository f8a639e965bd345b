"""Training, with a nested validation that keeps subjects whole, and evaluation on new subjects."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpupath.device import CPU, Device, choose
from gpupath.device.threads import single_threaded_blas
from gpupath.errors import Error
from gpupath.keywords import takes
from gpupath.learn import probability, validation
from gpupath.learn.folds import Fold
from gpupath.learn.mahalanobis import left_out_scores
from gpupath.options import split
from gpupath.pipeline import Measure, ModelLike
from gpupath.pipeline.analysis import open_model
from gpupath.pipeline.copies import refuse_copies, refuse_trained_subjects
from gpupath.pipeline.rows import Grouping, naming, study_rows
from gpupath.pipeline.study import evaluation_protocol, in_process, name_cases, new_model
from gpupath.pipeline.training import as_decided
from gpupath.records import Model, Validation
from gpupath.spectra.calibrate.calibration import mismatch
from gpupath.spectra.classify.bands import class_spectra
from gpupath.spectra.classify.classifier import METHODS, SiteClassifier
from gpupath.spectra.classify.fitting import Fit, Views
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.classify.pairs import are_the_papers, by_class, have_positives, in_order
from gpupath.spectra.classify.shift import Aligned
from gpupath.spectra.facts import Facts, named_numbers
from gpupath.spectra.measurement import names
from gpupath.spectra.settings import NAME, SHOWN_RECIPES, Settings, Training
from gpupath.spectra.study import Origin, Sites, Study, StudyLike, checked, sites_of

PAPER = "The paper's protocol (optimistic)"


@takes(settings=Settings, facts=Facts, training=Training)
@single_threaded_blas()
def train(study: StudyLike, device: str = "auto", measure: Measure | None = None, **options: Any) -> Model:
    """Fit a model, and validate it on folds of whole subjects in which everything is learned again.

    Flagged sites are never learned from, but they are tested, and count in the headline figures.

    Args:
        study: a manifest with `path`, `label` and `subject`; or a `Study`.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the rows' results from elsewhere, such as a cluster.

    Returns:
        The model. Its `validation` has the figures, and its `tables["bands"]` the wavelengths that matter.

    Example:
        >>> model = spectra.train("study/manifest.csv", positive="cancer", crop=(600, 1800))
        >>> model.validation.sensitivity, model.tables["bands"].head(3)
    """
    given_training, given_settings, facts = split(options, Training, Settings, Facts)
    training, on = Training.parse(given_training), choose(device).device
    settings = training.settled(Settings.parse(given_settings))
    if training.positive and not isinstance(study, Study):
        training.check([str(row.label) for row in study_rows(NAME, study, ["label"], training)])
    sites = sites_of(study, settings, facts, training, measure)
    views, classes = Views(sites.layout, sites.x, training.band_width), np.unique(sites.labels).tolist()
    for what, count in {"channels": len(sites.layout.channels), "bands": len(views.bands.members)}.items():
        if (asked := getattr(training, f"best_{what}") or 0) > count:
            raise Error(f"best_{what} is {asked}, and the study has {count} {what}.")
    if not training.check(classes) and len(classes) == 2 and are_the_papers(classes):
        training = training.model_copy(update={"positive": in_order(classes)[1]})
    priors = _priors(training.priors, classes)

    def fit_on(cases: np.ndarray, last: Device) -> Fit:
        cases = cases[sites.usable[cases]]
        if missing := set(classes) - set(sites.labels[cases].tolist()):
            raise Error(
                f"The class {min(missing)!r} has too few subjects with usable sites to be learned in every fold."
            )
        return Fit(views, cases, sites.labels[cases], sites.subjects[cases], settings, training, on, last)

    nested = _Nested(sites, settings, training, priors)
    figures = nested.validate(lambda cases: fit_on(cases, CPU))
    whole = fit_on(np.arange(len(sites.labels)), on)
    fit = whole.narrowed()
    classifier = fit.classifier(priors)
    figures.others[PAPER] = _as_in_the_paper(fit, figures.positive)
    scaled = classifier.layout.scaled(sites.x[np.ix_(fit.cases, sites.layout.columns_of(classifier.layout))])
    of_classes = [scaled[fit.labels == name] for name in classes]
    shown = {recipe: views[recipe][fit.cases] for recipe in settings.preprocessing or SHOWN_RECIPES}
    return new_model(
        NAME,
        classes=classifier.classes,
        feature_names=classifier.layout.feature_names,
        parameters={
            "classifier": classifier.to_tree(),
            "calibration": sites.applied,
            "class_means": np.array([own.mean(axis=0) for own in of_classes]),
            "class_deviations": np.array([own.std(axis=0) for own in of_classes]),
        },
        settings=settings,
        training=training,
        validation=figures,
        subjects=sites.everyone,
        signatures=[origin.signature for origin in sites.origins],
        study=study,
        facts=facts,
        simulated=sites.simulated,
        device=device,
        tables={
            "left_out": sites.left_out,
            "bands": views.bands.table(*whole.best_bands, nested.bands),
            "spectra": class_spectra(sites.layout, shown, fit.labels),
        },
    )


@takes(facts=Facts, grouping=Grouping)
def evaluate(
    study: StudyLike, model: ModelLike, device: str = "auto", measure: Measure | None = None, **options: Any
) -> Validation:
    """Test a model on subjects that it has not seen. Each site gets the call that `analyze` would give it.

    Args:
        study: a manifest with `path`, `label` and `subject`; or a `Study`.
        model: from `train`, or its path.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the rows' results from elsewhere, such as a cluster.

    Example:
        >>> spectra.evaluate("new/manifest.csv", "model.h5").recall
    """
    grouping, facts = split(options, Grouping, Facts)
    choose(device)
    model = open_model(model, NAME)
    settings, classifier = Settings.parse(model.settings), SiteClassifier.of(model)
    x, labels, subjects, origins = _new_sites(
        study, classifier.layout, settings, facts, Grouping.parse(grouping), measure
    )
    refuse_trained_subjects(model, subjects.tolist())
    refuse_copies(model, [each.name for each in origins], [each.signature for each in origins])
    usual = model.parameters["calibration"], classifier.layout.channels, settings.calibrated_level
    faults = [[*each.reasons, *mismatch(each.applied, *usual)] for each in origins]
    x, *_ = aligned = classifier.aligned(x)
    shares = classifier.probabilities(classifier.pairwise(x))
    withheld = _withheld(classifier, aligned, shares, settings, faults)
    protocol, unreadable = evaluation_protocol(model, "sites", subjects.tolist()), classifier.layout.unreadable(x)
    if unreadable.any():
        shares[unreadable] = np.nan
        protocol += f"; {unreadable.sum()} sites lack data that the model reads, and count as wrong"
    figures = as_decided(model, validation.score(protocol, model.classes, labels, subjects, shares, withheld))
    figures.tables["pairs"] = _by_pair(figures, figures.positive)
    name_cases(figures, [each.name for each in origins], faults, np.arange(len(origins)))
    return figures


def _new_sites(
    study: StudyLike,
    layout: Layout,
    settings: Settings,
    facts: Mapping[str, Any],
    grouping: Grouping,
    measure: Measure | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Sequence[Origin]]:
    """Features, labels, subjects and origins. A file goes straight to the model's axis, as in `analyze`."""
    if isinstance(study, Study):
        new, subjects, known = checked(study, settings, facts, grouping, measure)
        return layout.features(new.channels, new.emission_nm, new.unit, new.intensity), new.labels, subjects, known
    rows = study_rows(NAME, study, ["label"], grouping)
    results = (measure or in_process(NAME, "cpu"))(rows, None, {**settings.model_dump(exclude_none=True), **facts})
    x, origins, refused = np.full((len(rows), layout.starts[-1]), np.nan), [], 0
    for own, row, result in zip(x, rows, results, strict=True):
        origins.append(Origin.of(row, result))
        lacking = bool(layout.lacking(result.channels))
        refused += lacking
        if lacking and refused < len(rows):  # if every site lacks one, `features` names it in an error
            continue  # `analyze` refuses the site, so it stays NaN: it gets no call, and counts as wrong
        with naming(row):
            own[:] = layout.features(result.channels, result.emission_nm, result.unit, result.unmasked)
    labels, subjects = np.array([(row.label, row.subject) for row in rows]).T
    return x, labels, subjects, origins


def _priors(text: str | None, classes: list[str]) -> np.ndarray:
    given = {name.casefold(): share for name, share in named_numbers(text).items()}
    if given and given.keys() != {name.casefold() for name in classes}:
        raise Error(f"priors must give a number for each of the classes {', '.join(classes)}, and for no other.")
    return np.array([given.get(name.casefold(), 1.0) for name in classes])


def _withheld(
    classifier: SiteClassifier, sites: Aligned, shares: np.ndarray, settings: Settings, faults: Sequence[Sequence[str]]
) -> np.ndarray:
    """Whether `analyze` would withhold each site's class."""
    return np.array([bool(reasons) for reasons in classifier.rejections(sites, shares, faults, settings)])


class _Nested:
    """The outer folds, and what each of them learned."""

    def __init__(self, sites: Sites, settings: Settings, training: Training, priors: np.ndarray) -> None:
        self.sites, self.settings, self.training, self.priors = sites, settings, training, priors
        self.bands: list[list[int]] = []
        self._chosen: list[tuple[int, str, str]] = []
        self._others: dict[str, list[np.ndarray]] = {}

    def validate(self, fit_on: Callable[[np.ndarray], Fit]) -> Validation:
        """The headline figures, with those of the other methods on the same folds beside them."""
        sites, training = self.sites, self.training
        known = [origin.known or {} for origin in sites.origins]
        own = sites.folds(training.folds, training.seed)
        folded, outer = training.folds_by_column(known, sites.subjects) or (f"{len(own)} folds of whole subjects", own)
        chosen = "bands" if training.best_bands else "channels"
        protocol = f"{folded}, with {chosen}, method and calibration chosen inside each"
        if flagged := (~sites.usable).sum():
            protocol += f"; {flagged} flagged sites were tested but not learned from"

        def predict(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
            return self._predict(fit_on(fold.train), fold.test, record=len(self._chosen) < len(outer))

        whose = sites.labels, sites.subjects
        figures = training.validated(protocol + sites.note, *whose, outer, predict, known, self.settings.margin)
        name_cases(figures, [each.name for each in sites.origins], [each.reasons for each in sites.origins], sites.kept)
        figures.tables |= {
            "pairs": _by_pair(figures, figures.positive),
            "folds": pd.DataFrame(self._chosen, columns=["fold", "method", "channels"]),
        }
        tested = np.concatenate([fold.test for fold in outer])
        for method, shares in self._others.items():
            calls = sites.labels[tested], sites.subjects[tested], np.vstack(shares), np.zeros(len(tested), bool)
            figures.others[METHODS[method]] = validation.score("the same folds", figures.classes, *calls, tested)
        return figures

    def _predict(self, whole: Fit, test: np.ndarray, record: bool) -> tuple[np.ndarray, np.ndarray]:
        sites, fit = self.sites, whole.narrowed()
        classifier = fit.classifier(self.priors)
        shares = {
            method: classifier.probabilities(fit.estimator(method).predict_pairs(fit.features(method, test)))
            for method in fit.methods
        }
        x, shifts, _ = aligned = classifier.aligned(sites.x[np.ix_(test, sites.layout.columns_of(classifier.layout))])
        if (moved := shifts != 0).any():  # as `analyze` would call them
            shares[classifier.method][moved] = classifier.probabilities(classifier.pairwise(x[moved]))
        for each in shares.values():
            each[classifier.layout.unreadable(x)] = np.nan
        if record:  # not for a learning curve
            used = classifier.layout.channels
            channels = "all" if used == sites.layout.channels else names(used)
            self._chosen.append((len(self._chosen) + 1, METHODS[classifier.method], channels))
            self.bands.append(whole.best_bands[0])
            for method in fit.methods[1:]:
                self._others.setdefault(method, []).append(shares[method])
        own = shares[classifier.method]
        return own, _withheld(classifier, aligned, own, self.settings, [sites.origins[case].reasons for case in test])


def _as_in_the_paper(fit: Fit, positive: str | None) -> Validation:
    """Channels and components chosen on all sites, and then one site left out at a time."""
    scores, estimator, x = [], fit.estimator("mahalanobis"), np.nan_to_num(fit.features("mahalanobis"))
    for (pair, _), rule in zip(estimator.held_out, estimator.machines_, strict=True):
        scores.append(rule.score(x))
        pooled = fit.training.covariance == "pooled"
        scores[-1][pair.cases] = left_out_scores(rule.components(x[pair.cases]), pair.positive, pooled)
    figures = validation.score(
        "PCA + Mahalanobis, chosen on all unflagged sites; then one site left out, its subject's others kept",
        estimator.classes_.tolist(),
        fit.labels,
        fit.subjects,
        probability.couple(probability.sigmoid(np.column_stack(scores)), len(estimator.classes_)),
        np.zeros(len(fit.labels), bool),
    )
    figures.tables["pairs"] = _by_pair(figures, positive)
    return figures


def _by_pair(figures: Validation, sought: str | None) -> pd.DataFrame:
    """The share that is right among the sites of each two classes, when only those two may be called."""
    calls, rows = figures.predictions, []
    classes, labels = in_order(list(figures.recall), sought), calls["label"].to_numpy()
    for first, second in probability.pairs(len(classes)):
        negative, positive = classes[first], classes[second]
        lead = (calls[f"p_{positive}"] - calls[f"p_{negative}"]).to_numpy()
        if len(figures.classes) == 2:  # the calls themselves, which may be at an operating point
            lead = np.where(np.isnan(lead), np.nan, calls["called"] == positive)
        rows.append((negative, positive, (lead[labels == positive] > 0).mean(), (lead[labels == negative] <= 0).mean()))
    table = pd.DataFrame(rows, columns=["negative", "positive", "sensitivity", "specificity"])
    return table if have_positives(figures.classes, sought) else by_class(table)
