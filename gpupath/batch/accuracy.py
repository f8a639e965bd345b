"""How a run's verdicts agree with the manifest's labels, on subjects that the model has never seen."""

from array import array
from collections import Counter

import numpy as np
import xxhash

from gpupath.batch.ledger import Entry
from gpupath.learn.validation import score
from gpupath.records import Model, Validation


class Accuracy:
    """Collects a few numbers of each labelled row. A row that failed counts as missed."""

    def __init__(self, model: Model, row_subjects: bool) -> None:
        self.left_out: Counter[str] = Counter()
        """Labelled rows that do not count, by cause."""
        self._classes = model.classes
        self._places = {name.casefold(): place for place, name in enumerate(model.classes)}
        self._trained = {subject.casefold() for subject in model.subjects}
        self._checksums = set(model.provenance["checksums"])
        self._row_subjects = row_subjects
        self._truths, self._subjects = array("I"), array("Q")
        self._shares, self._doubtful = array("d"), array("B")

    def add(self, entry: Entry) -> None:
        if entry.label is None:
            return
        receipt = entry.receipt
        subject = (entry.subject or (entry.path if self._row_subjects else "")).casefold()
        if subject in self._trained or receipt.checksum in self._checksums:
            self.left_out["the model was trained on the subject"] += 1
        elif not subject:
            self.left_out["no subject is named (--row-subjects takes each row as one)"] += 1
        elif entry.label.casefold() not in self._places:
            self.left_out["the label is not a class of the model"] += 1
        else:
            self._truths.append(self._places[entry.label.casefold()])
            self._subjects.append(xxhash.xxh3_64_intdigest(subject.encode()))
            self._shares.extend(receipt.probabilities.get(name, np.nan) for name in self._classes)
            self._doubtful.append(bool(receipt.reasons))

    def validation(self) -> Validation | None:
        """None if no row counts."""
        if not self._truths:
            return None
        distinct, subjects = np.unique(self._subjects, return_inverse=True)
        labels = np.array(self._classes, object)[self._truths]
        protocol = f"{len(labels):,} specimens of {len(distinct):,} subjects that the model was not trained on"
        names = subjects.astype(f"U{len(str(len(distinct)))}")
        shares = np.asarray(self._shares).reshape(len(labels), -1)
        return score(protocol, self._classes, labels, names, shares, np.array(self._doubtful))
