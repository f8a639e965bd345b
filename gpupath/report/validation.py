"""The validation of any model: its figures beside its baselines', and their confusion tables."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes

from gpupath.records import Validation
from gpupath.report.page import Picture, Section, Table, figure, heat_map, styled


@styled()
def validation_section(validation: Validation) -> Section:
    named = {"This model": validation, **validation.others}
    columns = min(len(named), 3)
    rows = -(-len(named) // columns)
    plot = figure(3.0 * rows, min(9.0, 4.0 * columns))
    for index, (name, each) in enumerate(named.items(), 1):
        _confusion(plot.add_subplot(rows, columns, index), name, each)
    table = pd.DataFrame(
        {
            "": name,
            "balanced accuracy": f"{each.balanced_accuracy:.1%}",
            "95% interval": "{:.1%} to {:.1%}".format(*each.interval),
            "AUC": each.auc,
            "protocol": each.protocol,
        }
        for name, each in named.items()
    )
    caption = "Held-out calls, as a share of each true class and as a count."
    return Section("Validation", [Table(table), Picture(plot, caption)])


def _confusion(axes: Axes, name: str, validation: Validation) -> None:
    counts, called = validation.confusion, [*validation.classes, "missed"]
    if not counts[:, -1].any():
        counts, called = counts[:, :-1], called[:-1]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    heat_map(axes, shares, 1, lambda row, column: f"{shares[row, column]:.0%}\n{counts[row, column]}")
    axes.set_xticks(range(len(called)), called)
    axes.set_yticks(range(len(counts)), validation.classes, rotation=90, va="center")
    axes.set(title=textwrap.fill(name, 36), xlabel="called", ylabel="true")
