"""Comparing groups feature by feature, with the subject as the unit: its thousand nuclei are one observation."""

from itertools import combinations

import numpy as np
import pandas as pd

from gpupath.errors import Error

_LEAST_SUBJECTS = 2
MOST_GROUPS = 8


def compare_groups(means: pd.DataFrame) -> pd.DataFrame:
    """A row for each feature and pair of groups, the surest difference first.

    `means` has a column a feature, and the index (group, subject). The test is Welch's where no subject is in both
    groups and the paired t-test where all are, as one formula that also covers what lies between. The effect size
    is Hedges' g. `q_value` is Benjamini and Hochberg's false discovery rate over all rows.
    """
    from scipy.stats import false_discovery_control

    groups = means.index.unique(0)
    if not 2 <= len(groups) <= MOST_GROUPS:
        raise Error(f"There are {len(groups)} group(s), and a comparison takes from 2 to {MOST_GROUPS}.")
    pairs = [_pair(*means.loc[a].align(means.loc[b])).assign(group=a, against=b) for a, b in combinations(groups, 2)]
    table = pd.concat(pairs).rename_axis("feature").reset_index().dropna(subset="p_value")
    if table.empty:
        raise Error(f"Nothing can be compared: each group needs {_LEAST_SUBJECTS} subjects with features that vary.")
    table["q_value"] = false_discovery_control(table["p_value"])
    first = ["feature", "group", "against"]
    return table[[*first, *table.columns.drop(first)]].sort_values("p_value", ignore_index=True, kind="stable")


def _pair(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    from scipy.stats import t

    counts, means = [each.count() for each in (first, second)], [each.mean() for each in (first, second)]
    variances = [
        each.var().where(count >= _LEAST_SUBJECTS) for each, count in zip((first, second), counts, strict=True)
    ]
    influences = [
        ((x - mean) / np.sqrt(n * (n - 1))).fillna(0) for x, mean, n in zip((first, second), means, counts, strict=True)
    ]
    error = np.sqrt(((influences[0] - influences[1]) ** 2).sum())
    error = error.where((variances[0] + variances[1] > 0) & (error > 1e-12 * (means[0].abs() + means[1].abs())))
    parts = [variance / count for variance, count in zip(variances, counts, strict=True)]
    welch = (parts[0] + parts[1]) ** 2 / (parts[0] ** 2 / (counts[0] - 1) + parts[1] ** 2 / (counts[1] - 1))
    freedom = welch.where(~(first.notna() & second.notna()).any(), np.minimum(*counts) - 1)
    difference, reach = means[0] - means[1], t.ppf(0.975, freedom)

    spread = np.sqrt((variances[0] + variances[1]) / 2)
    of_spread = (variances[0] + variances[1]) ** 2 / sum(v**2 / (n - 1) for v, n in zip(variances, counts, strict=True))
    g = difference / spread * (1 - 3 / (4 * of_spread - 1))
    g_error = np.sqrt((error / spread) ** 2 + g**2 / (2 * of_spread))
    return pd.DataFrame(
        {
            "subjects": counts[0],
            "subjects_against": counts[1],
            "mean": means[0],
            "mean_against": means[1],
            "difference": difference,
            "difference_low": difference - reach * error,
            "difference_high": difference + reach * error,
            "effect_size": g,
            "effect_size_low": g - reach * g_error,
            "effect_size_high": g + reach * g_error,
            "p_value": 2 * t.sf(np.abs(difference / error), freedom),
        }
    )
