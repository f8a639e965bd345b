"""Training, with a nested validation that keeps subjects whole, and evaluation on new subjects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpupath.device import CPU, Device, choose
from gpupath.device.threads import single_threaded_blas
from gpupath.errors import Error
from gpupath.keywords import takes
from gpupath.learn import folds, probability, validation
from gpupath.learn.mahalanobis import left_out_scores
from gpupath.options import split
from gpupath.pipeline import Measure, ModelLike
from gpupath.pipeline.analysis import open_model
from gpupath.pipeline.copies import refuse_copies, refuse_trained_subjects
from gpupath.pipeline.rows import Grouping
from gpupath.pipeline.study import evaluation_protocol, name_cases, new_model
from gpupath.records import Model, Validation
from gpupath.spectra.calibrate.calibration import mismatch
from gpupath.spectra.classify.classifier import SiteClassifier
from gpupath.spectra.classify.fitting import Fit
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.facts import Facts, named_numbers
from gpupath.spectra.measurement import names
from gpupath.spectra.selection.searching import in_order
from gpupath.spectra.settings import NAME, Settings, Training
from gpupath.spectra.study import Sites, StudyLike, checked, sites_of

PAPER = "The paper's protocol (optimistic)"


@takes(settings=Settings, facts=Facts, training=Training)
@single_threaded_blas()
def train(study: StudyLike, device: str = "auto", measure: Measure | None = None, **options: Any) -> Model:
    """Fit and validate a model on a manifest or a `Study`. Options are `Training`, `Settings` and `Facts`.

    Flagged sites are never learned from, but they are tested, and count in the headline figures.
    """
    given_training, given_settings, facts = split(options, Training, Settings, Facts)
    training, settings, on = Training.parse(given_training), Settings.parse(given_settings), choose(device).device
    sites = sites_of(study, settings, facts, training, measure)
    if (training.best_channels or 0) > len(sites.layout.channels):
        raise Error(
            f"best_channels is {training.best_channels}, and the study has {len(sites.layout.channels)} channels."
        )
    priors = _priors(training.priors, np.unique(sites.labels).tolist())
    figures = _nested(sites, settings, training, priors, on)
    fit = _fit(sites, np.arange(len(sites.labels)), training, on)
    classifier = fit.classifier(priors, on)
    figures.others[PAPER] = _as_in_the_paper(fit)
    scaled = fit.scaled[:, _columns(fit.layout, classifier)]
    by_class = [scaled[fit.labels == name] for name in classifier.classes]
    return new_model(
        NAME,
        classes=classifier.classes,
        feature_names=classifier.layout.feature_names,
        parameters={
            "classifier": classifier.to_tree(),
            "calibration": sites.applied,
            "class_means": np.array([own.mean(axis=0) for own in by_class]),
            "class_deviations": np.array([own.std(axis=0) for own in by_class]),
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
        tables={"left_out": sites.left_out},
    )


@takes(facts=Facts, grouping=Grouping)
def evaluate(
    study: StudyLike, model: ModelLike, device: str = "auto", measure: Measure | None = None, **options: Any
) -> Validation:
    """Test a model on subjects that it has not seen. Options are `Facts` and `row_subjects`."""
    grouping, facts = split(options, Grouping, Facts)
    choose(device)
    model = open_model(model, NAME)
    settings, classifier = Settings.parse(model.settings), SiteClassifier.from_tree(model.parameters["classifier"])
    new, subjects, origins = checked(study, settings, facts, Grouping.parse(grouping), measure)
    refuse_trained_subjects(model, subjects.tolist())
    refuse_copies(model, [each.name for each in origins], [each.signature for each in origins])
    x = classifier.layout.features(new.channels, new.emission_nm, new.unit, new.intensity)
    steps, channels = model.parameters["calibration"], classifier.layout.channels
    faults = [[*each.reasons, *mismatch(each.applied, steps, channels)] for each in origins]
    shares, withheld = _calls(classifier, x, settings, faults)
    protocol = evaluation_protocol(model, "sites", subjects.tolist())
    figures = validation.score(protocol, model.classes, new.labels, subjects, shares, withheld)
    figures.tables["pairs"] = _by_pair(figures)
    return figures


def _priors(text: str | None, classes: list[str]) -> np.ndarray:
    given = {name.casefold(): share for name, share in named_numbers(text).items()}
    if given and given.keys() != {name.casefold() for name in classes}:
        raise Error(f"priors must give a number for each of the classes {', '.join(classes)}, and for no other.")
    return np.array([given.get(name.casefold(), 1.0) for name in classes])


def _fit(sites: Sites, cases: np.ndarray, training: Training, device: Device) -> Fit:
    cases = cases[sites.usable[cases]]
    if missing := set(sites.labels.tolist()) - set(sites.labels[cases].tolist()):
        raise Error(f"The class {min(missing)!r} has too few subjects with usable sites to be learned in every fold.")
    return Fit(sites.layout, sites.x[cases], sites.labels[cases], sites.subjects[cases], training, device).narrowed()


def _columns(layout: Layout, classifier: SiteClassifier) -> np.ndarray:
    """Where the features that a classifier reads are among those of a wider layout."""
    return layout.only([layout.channels.index(channel) for channel in classifier.layout.channels])[1]


def _calls(
    classifier: SiteClassifier, x: np.ndarray, settings: Settings, faults: Sequence[Sequence[str]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each site's probabilities, and whether `analyze` would withhold its class."""
    shares = classifier.probabilities(classifier.pairwise(x))
    found = classifier.rejections(x, shares, faults, settings, classifier.layout.feature_names)
    return shares, np.array([bool(reasons) for reasons in found])


def _nested(sites: Sites, settings: Settings, training: Training, priors: np.ndarray, device: Device) -> Validation:
    # Flagged sites are a stratum of their own, so that no fold takes all the usable subjects of a class.
    strata = 2 * np.unique(sites.labels, return_inverse=True)[1] + ~sites.usable
    outer = folds.grouped(strata, sites.subjects, training.folds, training.seed)
    learned: list[tuple[int, str, str]] = []

    def predict(fold: folds.Fold) -> tuple[np.ndarray, np.ndarray]:
        classifier = _fit(sites, fold.train, training, device).classifier(priors, CPU)
        used = classifier.layout.channels
        learned.append((len(learned) + 1, classifier.method, "all" if used == sites.layout.channels else names(used)))
        x = sites.x[np.ix_(fold.test, _columns(sites.layout, classifier))]
        return _calls(classifier, x, settings, [sites.origins[case].reasons for case in fold.test])

    protocol = f"{len(outer)} folds of whole subjects, with channels, method and calibration chosen inside each"
    if flagged := (~sites.usable).sum():
        protocol += f"; {flagged} flagged sites were tested but not learned from"
    protocol += sites.note
    figures = validation.cross_validate(protocol, sites.labels, sites.subjects, outer, predict)
    figures.predictions["fold"] = np.repeat(np.arange(len(outer)) + 1, [len(fold.test) for fold in outer])
    name_cases(figures, [each.name for each in sites.origins], [each.reasons for each in sites.origins], sites.kept)
    figures.tables |= {
        "pairs": _by_pair(figures),
        "folds": pd.DataFrame(learned, columns=["fold", "method", "channels"]),
    }
    return figures


def _as_in_the_paper(fit: Fit) -> Validation:
    """Channels and components chosen on all sites, and then one site left out at a time."""
    scores = []
    estimator = fit.estimator("components", CPU)
    for (pair, _), rule in zip(estimator.held_out, estimator.machines_, strict=True):
        components = rule.components(fit.scaled[pair.cases])
        scores.append(rule.score(fit.scaled))
        scores[-1][pair.cases] = left_out_scores(components, pair.positive, fit.paper.pooled)
    pairwise = probability.sigmoid(np.column_stack(scores))
    figures = validation.score(
        "PCA + Mahalanobis, chosen on all unflagged sites; then one site left out, its subject's others kept",
        fit.classes.tolist(),
        fit.labels,
        fit.subjects,
        probability.couple(pairwise, len(fit.classes)),
        np.zeros(len(fit.labels), bool),
    )
    figures.tables["pairs"] = _by_pair(figures)
    return figures


def _by_pair(figures: Validation) -> pd.DataFrame:
    """Sensitivity and specificity among the sites of each two classes, when only those two may be called."""
    calls, rows = figures.predictions, []
    classes = in_order(list(figures.recall))
    for first, second in probability.pairs(len(classes)):
        negative, positive = classes[first], classes[second]
        called, labels = (calls[f"p_{positive}"] > calls[f"p_{negative}"]).to_numpy(), calls["label"].to_numpy()
        rows.append((negative, positive, called[labels == positive].mean(), 1 - called[labels == negative].mean()))
    return pd.DataFrame(rows, columns=["negative", "positive", "sensitivity", "specificity"])
