"""The same data counts once, and never on both sides of a test: the one rule of `train`, `evaluate` and `batch`.

`train` and `batch` leave a copy out of their figures and say so. `evaluate`, whose figures get published, refuses it.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from gpupath.errors import Error
from gpupath.records import Model
from gpupath.records.signature import Signature, first_copies, first_linked

_NAMED = 5


class Cohort(NamedTuple):
    """The specimens of a training study, with its copies dealt with."""

    firsts: np.ndarray
    """For each specimen, the first with the same data."""
    kept: np.ndarray
    """Whether each specimen counts. A copy does not, unless its label is another."""
    groups: np.ndarray
    """Each specimen's subject. Subjects that share data go by one name, so that no fold parts them."""
    note: str
    """What was done, as the end of a validation's protocol; empty if there were no copies."""

    @classmethod
    def of(cls, subjects: Sequence[str], labels: Sequence[object], signatures: Sequence[Signature]) -> Self:
        firsts = first_copies(signatures)
        seen: dict[tuple[int, object], int] = {}
        kept = np.array([seen.setdefault(key, n) == n for n, key in enumerate(zip(firsts, labels, strict=True))], bool)
        names, subject_of = np.unique(np.array(subjects, str), return_inverse=True)
        joined = first_linked(len(names), list(zip(subject_of, subject_of[firsts], strict=True)))
        notes = {
            "repeated specimen(s) counted once": int((~kept).sum()),
            "subject(s) share data with another, and were kept in its fold": len(names) - len(set(joined)),
        }
        return cls(firsts, kept, names[joined[subject_of]], "".join(f"; {n} {text}" for text, n in notes.items() if n))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Add the note to an error in this block: copies may be why a study is too small."""
        try:
            yield
        except Error as error:
            raise Error(f"{error} Some specimens hold the same data{self.note}." if self.note else str(error)) from None


def known_copies(model: Model, signatures: Sequence[Signature]) -> np.ndarray:
    """`first_copies` of the specimens, with -1 for those that the model was trained on."""
    trained = [Signature(checksum) for checksum in model.provenance["checksums"]]
    trained += [Signature(None, sketch.tolist()) for sketch in model.provenance.get("sketches", ())]
    return (first_copies([*trained, *signatures])[len(trained) :] - len(trained)).clip(-1)


def refuse_trained_subjects(model: Model, subjects: Collection[str]) -> None:
    """A model is never evaluated on a subject that it was trained on."""
    if seen := sorted(filter(model.was_trained_on, set(subjects))):
        listed = ", ".join(seen[:_NAMED]) + ", ..." * (len(seen) > _NAMED)
        raise Error(f"The model was trained on {len(seen)} of these subjects ({listed}). Evaluate it on new ones.")


def refuse_copies(model: Model, names: Sequence[str], signatures: Sequence[Signature]) -> None:
    """Nor on a specimen that it was trained on, nor on one specimen twice."""
    firsts = known_copies(model, signatures)
    if (trained := np.flatnonzero(firsts < 0)).size:
        raise Error(
            f"The model was trained on {len(trained)} of these specimens, such as {names[trained[0]]}, under other "
            "subjects' names. Evaluate it on new ones."
        )
    if (copies := np.flatnonzero(firsts != np.arange(len(firsts)))).size:
        raise Error(
            f"{names[firsts[copies[0]]]} and {names[copies[0]]} hold the same data, and {len(copies)} specimen(s) in "
            "all repeat another. List each once."
        )
