"""How a run's verdicts agree with the manifest's labels, on subjects that the model has never seen."""

from array import array
from collections import Counter
from functools import lru_cache

import numpy as np
import xxhash

from gpupath.batch.ledger import Entry
from gpupath.io.tables.delimited import plain
from gpupath.learn.validation import score
from gpupath.pipeline.copies import known_copies
from gpupath.pipeline.training import as_decided
from gpupath.records import Model, Validation
from gpupath.records.signature import Signature
from gpupath.records.verdict import GUESSING

_TRAINED = "the model was trained on the subject"


class Accuracy:
    """Collects a few numbers of each labelled row. A row that failed counts as missed."""

    def __init__(self, model: Model) -> None:
        self.left_out: Counter[str] = Counter()
        """Labelled rows that do not count, by cause."""
        self._classes = model.classes
        self._places = {plain(name): place for place, name in enumerate(model.classes)}
        self._model, self._was_trained_on = model, lru_cache(1024)(model.was_trained_on)
        self._signatures: list[Signature] = []
        self._truths, self._subjects = array("I"), array("Q")
        self._shares, self._doubtful = array("d"), array("B")

    def add(self, entry: Entry) -> None:
        if entry.label is None:
            return
        receipt, label, subject = entry.receipt, plain(entry.label), plain(entry.subject or "")
        # `train` knows a row that stands for its own subject by its whole path.
        if self._was_trained_on(subject) or (entry.subject == entry.name and self._was_trained_on(entry.place)):
            self.left_out[_TRAINED] += 1
        elif not subject:
            self.left_out["no subject is named (--row-subjects takes each row as one)"] += 1
        elif label not in self._places:
            self.left_out["the label is not a class of the model"] += 1
        else:
            self._truths.append(self._places[label])
            self._subjects.append(xxhash.xxh3_64_intdigest(subject.encode()))
            self._shares.extend(receipt.probabilities.get(name, np.nan) for name in self._classes)
            self._doubtful.append(bool(receipt.reasons) and not receipt.reasons.startswith(GUESSING))
            self._signatures.append(Signature(receipt.checksum, receipt.sketch))

    def validation(self) -> Validation | None:
        """None if no row counts."""
        if not self._truths:
            return None
        firsts = known_copies(self._model, self._signatures)
        kept, trained = firsts == np.arange(len(firsts)), int((firsts < 0).sum())
        self.left_out += Counter(
            {_TRAINED: trained, "an earlier row holds the same data": int((~kept).sum()) - trained}
        )
        if not kept.any():
            return None
        distinct, subjects = np.unique(np.asarray(self._subjects)[kept], return_inverse=True)
        labels = np.array(self._classes, object)[self._truths][kept]
        protocol = f"{len(labels):,} specimens of {len(distinct):,} subjects that the model was not trained on"
        names = subjects.astype(f"U{len(str(len(distinct)))}")
        shares = np.asarray(self._shares).reshape(len(kept), -1)[kept]
        figures = score(protocol, self._classes, labels, names, shares, np.array(self._doubtful)[kept])
        return as_decided(self._model, figures)
