from pathlib import Path

import numpy as np
import pytest

from gpupath.io.manifest import Row
from gpupath.learn import folds
from gpupath.learn.classifier import Classifier
from gpupath.volume.classify.classifier import WeightedLinearSvm, coefficients, judge
from gpupath.volume.classify.validation import Measured, validate
from gpupath.volume.measure.features import statistic_names

NAMES = statistic_names(3)


def cases(rng, count, gap, classes="ab"):
    """Noise, in which the first statistic moves by `gap` from each class to the next."""
    index = np.arange(count) % len(classes)
    x = rng.normal(size=(count, len(NAMES)))
    x[:, 0] += gap * index
    return x, np.array(list(classes))[index], np.arange(count).astype(str)


def verdict(classifier, reasons=(), **values):
    return judge(classifier, dict(zip(NAMES, classifier.mean_, strict=True)) | values, reasons, margin=0.2)


@pytest.fixture(scope="module")
def classifier():
    return Classifier(WeightedLinearSvm()).fit(*cases(np.random.default_rng(1), 30, 5))


def test_one_telling_statistic_is_found_among_31_of_noise(classifier, rng):
    x, labels, _ = cases(rng, 1000, 5)
    assert ((classifier.predict_proba(x)[:, 1] > 0.5) == (labels == "b")).mean() > 0.97
    weights = np.abs(coefficients(classifier)[0])
    assert weights[0] > 10 * weights[1:].max()


def test_three_classes(rng):
    x, labels, _ = cases(rng, 300, 6, "abc")
    called = Classifier(WeightedLinearSvm()).fit(*cases(rng, 30, 6, "abc")).predict_proba(x).argmax(axis=1)
    assert (np.array(list("abc"))[called] == labels).mean() > 0.95


def test_a_rare_class_weighs_as_much_as_a_common_one(rng):
    x, labels, subjects = cases(rng, 190, 4)
    kept = (labels == "a") | (np.arange(190) < 10)
    fresh, truth, _ = cases(rng, 1000, 4)
    shares = Classifier(WeightedLinearSvm()).fit(x[kept], labels[kept], subjects[kept]).predict_proba(fresh)
    assert (shares[truth == "b", 1] > 0.5).mean() > 0.85


def test_noise_gives_chance_and_little_confidence(rng):
    """Weights or a calibration that had seen the tested case would give far more of both."""
    figures = []
    for _ in range(8):
        x, labels, subjects = cases(rng, 16, 0)
        study = [
            Measured(Row(Path(), name, label, name), {3: None}, {3: dict(zip(NAMES, row, strict=True))}, (), None, True)
            for row, label, name in zip(x, labels, subjects, strict=True)
        ]
        found = validate("", folds.grouped(labels, subjects, 8), lambda _, study=study: study, 0.2)
        figures.append((found.balanced_accuracy, (found.predictions["p_a"] - 0.5).abs().mean()))
    accuracy, confidence = np.mean(figures, axis=0)
    assert 0.35 < accuracy < 0.62 and confidence < 0.15


def test_rejections(classifier):
    assert verdict(classifier, volume_um3_mean=5).label == "b"
    assert verdict(classifier).reasons[0].startswith("too close to call")
    assert "volume_um3_mean lies" in verdict(classifier, volume_um3_mean=40).reasons[0]
    assert "mean_edge_um_sd lies" in verdict(classifier, volume_um3_mean=5, mean_edge_um_sd=9).reasons[0]
    assert verdict(classifier, volume_um3_mean=5, mean_edge_um_kurtosis=9).label == "b"


def test_a_faulty_specimen_keeps_its_reasons_and_nan_gets_no_call(classifier):
    doubted = verdict(classifier, ["saturated"], volume_um3_mean=5)
    assert (doubted.label, doubted.reasons) == ("indeterminate", ("saturated",)) and doubted.probability > 0.8
    assert verdict(classifier, ["empty"], volume_um3_mean=np.nan).probabilities == {}
