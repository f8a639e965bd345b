"""Whether something other than the tissue predicts the class: a centre, a day, an instrument.

A classifier learns such a thing as readily as disease, and validation within the study cannot tell them apart.
"""

import numpy as np
import pandas as pd

from gpupath.records import Validation

_BINS = 4
"""A column of numbers or dates is also tried in this many equal groups."""
_STRONG, _NOTABLE = 0.6, 0.2
"""Shares of the way from chance to certainty. A notable column must also be significant."""
_ALPHA = 0.05
_COLUMNS = ["column", "levels", "predicts", "p_value", "accuracy_within", "flagged"]


def confounders(validation: Validation, circumstances: pd.DataFrame) -> pd.DataFrame:
    """A row for each column of `circumstances`, which has a row a case, that varies. No row holds a value of one.

    `predicts` is the balanced accuracy of the column alone on a left-out subject, and at least chance.
    `accuracy_within` is the classifier's, among cases with one value of it: NaN if no value has two classes.
    """
    calls = validation.predictions.assign(right=lambda table: table["label"] == table["called"])
    rows = []
    for name, values in circumstances.items():
        tried = [_tried(calls.assign(level=levels[calls["case"]])) for levels in _groupings(values)]
        rows += [(name, *max(tried, key=lambda each: each[1]))] if tried else []
    table = pd.DataFrame(rows, columns=_COLUMNS[:-1])
    # Leaving a subject out tips an even column against it, down to 0.
    table["predicts"] = table["predicts"].astype(float).clip(lower=validation.chance)
    gain = (table["predicts"] - validation.chance) / (1 - validation.chance)
    table["flagged"] = (gain >= _STRONG) | ((gain >= _NOTABLE) & (table["p_value"] * len(table) < _ALPHA))
    return table.sort_values("predicts", ascending=False, ignore_index=True)


def cautions(table: pd.DataFrame) -> list[str]:
    """A sentence for each flagged row of `confounders`."""
    return [
        f"Caution: {row.column} alone predicts the class (balanced accuracy {row.predicts:.0%}). "
        + (
            "None of its values has two classes, so this study cannot tell it from the class."
            if np.isnan(row.accuracy_within)
            else f"Within its values, the model's balanced accuracy is {row.accuracy_within:.0%}."
        )
        for row in table[table["flagged"]].itertuples()
    ]


def _groupings(values: pd.Series) -> list[np.ndarray]:
    texts = values.fillna("").astype(str).str.casefold()
    if texts.nunique() < 2:
        return []
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    if numbers.isna().all():
        numbers = pd.to_datetime(values, errors="coerce", format="ISO8601", utc=True)
    groupings = [pd.factorize(texts)[0]]
    if numbers.nunique() > _BINS and numbers.notna().sum() == (texts != "").sum():
        groupings.append(pd.qcut(numbers.rank(), _BINS, labels=False, duplicates="drop").fillna(-1).to_numpy())
    return groupings


def _tried(calls: pd.DataFrame) -> tuple[int, float, float, float]:
    from scipy.stats import chi2_contingency

    units = calls.drop_duplicates(["subject", "label", "level"])  # a subject's repeats are no new evidence
    level, label, subject = (pd.factorize(units[name])[0] for name in ("level", "label", "subject"))
    counts = pd.crosstab(level, label).to_numpy()
    place = pd.factorize(subject * len(counts) + level)[0]
    own = pd.crosstab(place, label).to_numpy()[place]
    evidence = (counts[level] - own) / counts.sum(axis=0)
    best = evidence == evidence.max(axis=1, keepdims=True)
    right = best[np.arange(len(units)), label] / best.sum(axis=1)
    predicts = float(np.mean(np.bincount(label, right) / np.bincount(label)))

    recall = calls.groupby(["level", "label"])["right"].agg(["mean", "size"]).groupby("level")
    mixed = recall.agg(accuracy=("mean", "mean"), classes=("size", "size"), rarest=("size", "min")).query("classes > 1")
    within = float(np.average(mixed["accuracy"], weights=mixed["rarest"])) if len(mixed) else np.nan
    return len(counts), predicts, float(chi2_contingency(counts).pvalue), within
