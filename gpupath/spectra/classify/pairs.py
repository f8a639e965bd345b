"""Which class of a pair is the positive one, where that is known; and the words for its figures where it is not."""

from collections.abc import Sequence

import pandas as pd

PAPER_CLASSES = ("SN", "CN", "LGSIL", "HGSIL")
"""Of two of them, the later is the positive."""


def are_the_papers(classes: Sequence[str]) -> bool:
    """Whether all these classes are the paper's, in any letter case."""
    return {name.upper() for name in classes} <= set(PAPER_CLASSES)


def in_order(classes: Sequence[str], positive: str | None = None) -> list[str]:
    """From normal to diseased if they are the paper's classes, and otherwise sorted; with `positive` last."""
    ordered = sorted(classes, key=(lambda name: PAPER_CLASSES.index(name.upper())) if are_the_papers(classes) else None)
    return sorted(ordered, key=lambda name: name == positive)


def have_positives(classes: Sequence[str], positive: str | None) -> bool:
    """Whether the positive class of every pair is known."""
    return are_the_papers(classes) or (positive is not None and len(classes) == 2)


def by_class(table: pd.DataFrame) -> pd.DataFrame:
    """A table of pairs for classes of which none is known to be positive.

    `negative` and `positive` become `first` and `second`, and each sensitivity and specificity a `recall_CLASS`,
    which is NaN for a class that is not in the row's pair.
    """
    if "positive" not in table:
        return table
    classes, columns = sorted({*table["negative"], *table["positive"]}), {}
    for name in table:
        if name.endswith("sensitivity"):
            prefix = name.removesuffix("sensitivity")
            for each in classes:
                as_negative = table[f"{prefix}specificity"].where(table["negative"] == each)
                columns[f"{prefix}recall_{each}"] = table[name].where(table["positive"] == each, as_negative)
        elif not name.endswith("specificity"):
            columns[{"negative": "first", "positive": "second"}.get(name, name)] = table[name]
    worded = pd.DataFrame(columns)
    worded.attrs = table.attrs
    return worded
