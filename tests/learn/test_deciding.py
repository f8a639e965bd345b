"""Operating points, subjects' verdicts, confounders and models that guess."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpupath
from gpupath import Error, Model, Verdict
from gpupath.learn import folds
from gpupath.learn.operating import Aim
from gpupath.pipeline.training import Validating, as_decided


def validated(separation=1.0, sites=1, count=200, known=(), seed=0, **options):
    """A classifier that is simply given a noisy score, whatever it is trained on."""
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(count), sites).astype(str)
    labels = np.repeat(np.resize(["cancer", "normal"], count), sites)
    cancer = 1 / (1 + np.exp(-rng.normal(size=len(labels)) - separation * ((labels == "cancer") - 0.5)))
    shares, training = np.column_stack([cancer, 1 - cancer]), Validating.parse(options)
    protocol, outer = training.folds_by_column(known, subjects) or ("five folds", folds.grouped(labels, subjects, 5))
    return training.validated(protocol, labels, subjects, outer, lambda f: (shares[f.test], 0 * f.test), known)


def model_of(validation):
    return Model("toy", validation.classes, [], {}, {}, validation, [], False, {}, {})


def verdict(cancer, *reasons):
    return Verdict.of({"cancer": cancer, "normal": 1 - cancer}, reasons)


def test_the_two_words_need_a_known_positive_class():
    unknown, known = validated(), validated(positive="CANCER")
    assert unknown.sensitivity is None and "ensitivity" not in str(unknown)
    assert (known.sensitivity, known.specificity) == (known.recall["cancer"], known.recall["normal"])
    with pytest.raises(Error, match="Did you mean 'cancer'"):
        validated(positive="cancre")
    with pytest.raises(Error, match="--positive"):
        validated(sensitivity=0.9)


@given(st.sampled_from([0.5, 0.8, 0.9]), st.integers(20, 60), st.booleans())
def test_a_threshold_reaches_its_aim_on_a_left_out_case(share, count, of_positives):
    scores, positive = np.arange(count) / count, np.full(count - 1, of_positives)
    aim = Aim(share, None) if of_positives else Aim(None, share)
    right = [(scores[n] >= aim.threshold(np.delete(scores, n), positive)) == of_positives for n in range(count)]
    assert share <= np.mean(right) < share + 1 / count + 1e-9


def test_an_operating_point_travels_with_the_model_and_leaves_probabilities_alone(tmp_path):
    plain, aimed = validated(), validated(positive="cancer", sensitivity=0.9)
    assert aimed.sensitivity == pytest.approx(0.9, abs=0.03) and plain.recall["cancer"] < 0.8
    pd.testing.assert_series_equal(aimed.predictions["p_cancer"], plain.predictions["p_cancer"])
    model_of(aimed).save(tmp_path / "m.h5")
    model = gpupath.load(tmp_path / "m.h5")
    assert model.identity != model_of(plain).identity and model.threshold == aimed.threshold < 0.4
    assert (model.decide(verdict(0.4)).label, model.decide(verdict(0.4)).probability) == ("cancer", 0.4)
    assert model.decide(verdict(0.4, "saturated")).label == "indeterminate"
    assert as_decided(model, validated(count=4000, seed=1)).recall["cancer"] == pytest.approx(0.9, abs=0.05)


def test_a_subject_s_verdict_is_validated_as_such_and_leaves_out_faults():
    validation = validated(sites=4)
    assert validation.by_subject.balanced_accuracy > validation.balanced_accuracy + 0.08
    assert validation.by_subject.confusion.sum() == 200 and validated().by_subject is None
    sites = [verdict(0.9), verdict(0.5, "too close to call"), verdict(0.0, "saturated")]
    assert model_of(validation).subject_verdict(sites).probabilities["cancer"] == pytest.approx(0.7)
    mixed = replace(validation, predictions=validation.predictions.assign(subject=lambda calls: calls["case"] // 8))
    assert model_of(mixed).subject_verdict(sites).label == "indeterminate"


def test_a_model_that_guesses_gives_no_class_and_one_that_may_says_so():
    assert "no better than chance" in model_of(validated(-0.5)).decide(verdict(0.9)).reasons[0]
    unsure = model_of(validated(0.8, count=20)).decide(verdict(0.9))
    assert unsure.label == "cancer" and "may be no better than chance" in str(unsure)
    assert model_of(validated()).decide(verdict(0.9)) == verdict(0.9)


def test_what_else_predicts_the_class_is_named(rng):
    cancer = np.arange(200) % 2 == 0
    table = pd.DataFrame(
        {
            "centre": np.where(cancer ^ (rng.random(200) < 0.2), "north", "south"),
            "probe": np.where(cancer, "A", "B"),
            "day": (np.datetime64("2020-01-01") + np.arange(200) + 300 * cancer).astype(str),
            "age": rng.integers(20, 80, 200),
            "note": np.arange(200).astype(str).astype(object) + "x",
            "sex": rng.choice(["f", "m"], 200),
        }
    )
    validation = validated(known=table.astype(str).to_dict("records"))
    found = validation.tables["confounders"].set_index("column")
    assert set(found.index[found["flagged"]]) == {"centre", "probe", "day"}
    assert found.loc["centre", "accuracy_within"] == pytest.approx(validation.balanced_accuracy, abs=0.1)
    assert "probe alone predicts the class (balanced accuracy 100%). None of its values" in str(validation)


def test_a_column_is_held_out_with_no_subject_on_both_sides():
    known, subjects = [{"centre": name} for name in "aaBb"], np.array(list("1223"))
    _, outer = Validating(hold_out="Centre").folds_by_column(known, subjects)
    assert [(fold.train.tolist(), fold.test.tolist()) for fold in outer] == [([3], [0, 1]), ([0], [2, 3])]
    with pytest.raises(Error, match="Did you mean 'centre'"):
        Validating(hold_out="center").folds_by_column(known, subjects)


def test_a_learning_curve_thins_the_training_subjects():
    assert validated(learning_curve=True).tables["learning_curve"]["subjects"].tolist() == [40, 80, 120, 160]


def test_a_column_that_goes_with_the_class_cannot_be_held_out():
    known = [{"probe": "AB"[n % 2]} for n in range(20)]
    with pytest.raises(Error, match="cannot tell probe from the class"):
        validated(count=20, known=known, hold_out="probe")


def test_new_subjects_figures_repeat_what_is_wrong_with_the_model():
    new, known = validated(3, sites=2, seed=1), [{"probe": "AB"[n % 2], "ward": str(n // 4 % 2)} for n in range(200)]
    confounded = validated(known=known)
    assert confounded.tables["confounders"]["predicts"].tolist() == [1, 0.5]
    assert "from the model's training: probe alone" in str(as_decided(model_of(confounded), new))
    guessed = as_decided(model_of(validated(-1)), new)
    assert guessed.indeterminate_share == guessed.by_subject.indeterminate_share == 1
    assert guessed.confusion_table()["withheld"].sum() == 400 and guessed.balanced_accuracy == new.balanced_accuracy


def test_a_subject_with_one_specimen_is_called_as_it_was_validated():
    model = model_of(validated(2, sites=4, positive="cancer", sensitivity=0.9))
    between = (model.threshold + model.validation.by_subject.threshold) / 2
    site = model.decide(verdict(between))
    assert (site.label, model.subject_verdict([site]).label) == ("cancer", "normal")
    assert model.subject_verdict([faulty := verdict(between, "it is blurred")]) == faulty


def test_a_lone_probability_is_not_averaged_into_a_class():
    slides = [Verdict("inadequate", 0.8, (), {"adequate": 0.2}, simulated_model=True)] * 2
    found = model_of(validated()).subject_verdict(slides)
    assert found.label == "indeterminate" and found.simulated_model


def test_leaving_a_case_out_many_times_does_not_move_the_threshold():
    labels, subjects = np.repeat(["cancer", "normal"], 8), np.arange(16).astype(str)
    shares = np.column_stack([np.linspace(0.9, 0.1, 16), np.linspace(0.1, 0.9, 16)])
    training = Validating(positive="cancer", sensitivity=0.8)
    for outer in (folds.grouped(labels, subjects, 4), folds.leave_pair_out(labels, subjects, 64)):
        found = training.validated("", labels, subjects, outer, lambda f: (shares[f.test], 0 * f.test))
        assert found.threshold == pytest.approx(shares[7, 0])
