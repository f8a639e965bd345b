"""What is made to be shared names nobody."""

import hashlib
from dataclasses import replace

import pandas as pd

from gpupath.io.tables.delimited import plain
from gpupath.records.validation import Validation

_NAMING_COLUMNS = ["specimen", "path", "site", "name", "subject"]
_ROUNDS = 1000
"""Of the hash. More would slow a guesser, and every `evaluate` as much. Stored digests depend on it."""


def subject_digest(subject: str, salt: str) -> str:
    """Tells whether a given name is this one, and does not give the name back."""
    return hashlib.pbkdf2_hmac("sha256", plain(subject).encode(errors="replace"), salt.encode(), _ROUNDS, 8).hex()


def unnamed(table: pd.DataFrame) -> pd.DataFrame:
    """A table with no column of names. One of labelled specimens is sorted, as its order is the manifest's."""
    rest = table.drop(columns=_NAMING_COLUMNS, errors="ignore")
    of_specimens = rest.shape[1] < table.shape[1] or list(table.columns[:1]) == ["label"]
    return rest.sort_values(list(rest.columns), ignore_index=True) if of_specimens else table


def unnamed_validation(validation: Validation) -> Validation:
    """Cases and subjects keep their identity as numbers, given in the order of the calls' own values."""
    calls = validation.predictions
    calls = calls.sort_values(["label", *(f"p_{name}" for name in validation.classes)], ignore_index=True)
    numbers = {"case": pd.factorize(calls["case"])[0], "subject": (pd.factorize(calls["subject"])[0] + 1).astype(str)}
    return replace(
        validation,
        predictions=calls.drop(columns=set(_NAMING_COLUMNS) - {"subject"}, errors="ignore").assign(**numbers),
        by_subject=validation.by_subject and unnamed_validation(validation.by_subject),
        others={name: unnamed_validation(other) for name, other in validation.others.items()},
        tables={name: unnamed(table) for name, table in validation.tables.items()},
    )
