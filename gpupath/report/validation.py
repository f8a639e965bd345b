"""The validation of any model: its figures with their intervals, its calls, its curves and its baselines."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpupath.learn.statistics import statistics
from gpupath.learn.validation import class_indices, probabilities_of, ranks_of, worst_if_missed
from gpupath.records import Validation
from gpupath.report.page import Picture, Section, Table, colour, figure, heat_map, styled

_CALIBRATION_BINS = 8
_CASES_A_BIN = 8


@styled()
def validation_section(validation: Validation, prevalence: float | None = None) -> Section:
    """What TRIPOD+AI and STARD ask of a study's results."""
    blocks: list[str | Picture | Table] = [
        figures_table(
            statistics(validation, prevalence), f"{validation.protocol[:1].upper()}{validation.protocol[1:]}"
        ),
        _confusions(validation),
        *([_curves(validation)] if len(validation.recall) > 1 else []),
    ]
    if subjects := validation.by_subject:
        blocks.append(figures_table(statistics(subjects, prevalence), f"One verdict a subject: {subjects.protocol}"))
    if validation.others:
        blocks.append(Table(_baselines(validation), "Beside other methods and protocols"))
    if "learning_curve" in validation.tables:
        blocks.append(_learning_curve(validation.tables["learning_curve"]))
    if len(confounders := validation.tables.get("confounders", ())):
        blocks.append(_confounders(confounders))
    return Section("Validation", blocks)


def figures_table(figures: pd.DataFrame, caption: str) -> Table:
    """A table of `statistics`, with its intervals in words."""
    intervals = [f"{low:.3f} to {high:.3f}" for low, high in zip(figures["low"], figures["high"], strict=True)]
    shown = figures.drop(columns=["low", "high"]).map(lambda cell: cell if isinstance(cell, str) else f"{cell:.3f}")
    return Table(shown.assign(**{"95% interval": intervals}), caption)


def _baselines(validation: Validation) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "": name,
            "balanced accuracy": f"{each.balanced_accuracy:.1%}",
            "95% interval": "{:.1%} to {:.1%}".format(*each.interval),
            "AUC": each.auc,
            "protocol": each.protocol,
        }
        for name, each in {"This model": validation, **validation.others}.items()
    )


def _confusions(validation: Validation) -> Picture:
    forced = pd.DataFrame(validation.confusion, validation.classes, [*validation.classes, "no call"])
    plot = figure(1.4 + 0.6 * len(forced))
    left, right = plot.subplots(1, 2)
    _confusion(left, "Verdicts as they are given", validation.confusion_table())
    _confusion(
        right, "With every case called, as in the figures", forced.iloc[:, : None if forced["no call"].any() else -1]
    )
    repeated = validation.predictions["case"].duplicated().any()
    caption = "Each held-out case once" + ", with its commonest call among the folds that left it out" * int(repeated)
    return Picture(plot, f"{caption}. Shares are of each true class.")


def _confusion(axes: Axes, title: str, table: pd.DataFrame) -> None:
    counts = table.to_numpy()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    heat_map(axes, shares, 1, lambda row, column: f"{counts[row, column]}\n{shares[row, column]:.0%}")
    axes.set_xticks(range(counts.shape[1]), table.columns)
    axes.set_yticks(range(len(counts)), table.index)
    axes.set(title=title, xlabel="called", ylabel="true")


def _roc(scores: np.ndarray, positive: np.ndarray) -> list[np.ndarray]:
    """The shares of the negative and of the positive cases that reach each score, from the highest down."""
    ranks = ranks_of(-scores)
    return [np.r_[0, np.bincount(ranks, side).cumsum()] / max(side.sum(), 1) for side in (~positive, positive)]


def _curves(validation: Validation) -> Picture:
    names, calls = validation.classes, validation.predictions
    truth = class_indices(calls["label"].tolist(), names)
    shares, weights = worst_if_missed(probabilities_of(validation), truth), 1 / np.bincount(truth)[truth]
    shown = np.unique(truth) if len(names) > 2 else [names.index(validation.positive or names[0])]
    plot = figure(3.9)
    roc, calibration = plot.subplots(1, 2)
    bins = int(np.clip(calls["case"].nunique() // _CASES_A_BIN, 2, _CALIBRATION_BINS))
    for index in shown:
        own, style = truth == index, {"color": colour(index), "label": names[index]}
        roc.plot(*_roc(shares[:, index], own), **style)
        roc.plot(*((calls["called"][side] == names[index]).mean() for side in (~own, own)), "o", color=colour(index))
        groups = np.array_split(np.argsort(shares[:, index], kind="stable"), bins)
        means = [np.average([shares[each, index], own[each]], axis=1, weights=weights[each]) for each in groups]
        calibration.plot(*np.transpose(means), "o-", markersize=4, **style)
    known = validation.positive and len(shown) == 1
    rates = (
        ("1 − specificity", "sensitivity") if known else ("share of the others called so", "share of the class found")
    )
    roc.set(title="ROC", xlabel=rates[0], ylabel=rates[1])
    calibration.set(title="Calibration", xlabel="probability given", ylabel="share that was of the class")
    for axes in (roc, calibration):
        axes.axline((0, 0), slope=1, color="grey", linestyle=":", linewidth=1)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    roc.legend(loc="lower right")
    return Picture(plot, "The dot marks the calls as they were made. In the calibration all classes weigh the same.")


def _learning_curve(table: pd.DataFrame) -> Picture:
    plot = figure(2.8, 5.0)
    axes = plot.add_subplot(xlabel="training subjects", ylabel="balanced accuracy")
    axes.fill_between(table["subjects"], table["low"], table["high"], alpha=0.2, linewidth=0)
    axes.plot(table["subjects"], table["balanced_accuracy"], "o-")
    return Picture(plot, "The learning curve, with its 95% interval. While it still rises, more subjects would help.")


def _confounders(table: pd.DataFrame) -> Table:
    titles = {
        "levels": "values",
        "predicts": "balanced accuracy from it alone",
        "p_value": "p",
        "accuracy_within": "the model's, within its values",
    }
    return Table(table.rename(columns=titles), "What else predicts the class")
