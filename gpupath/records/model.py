"""A trained classifier, as plain arrays."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from gpupath.errors import Error
from gpupath.io.files import PathLike, read_text
from gpupath.io.store import hdf5
from gpupath.io.store.sources import refuse_source, table_checksums
from gpupath.io.tables.delimited import column_name, has_header, plain, write_table
from gpupath.records.anonymity import subject_digest, unnamed, unnamed_validation
from gpupath.records.decision import Decision, SubjectDecision
from gpupath.records.notebook import card, simulated_note
from gpupath.records.storage import UNSTORED, to_tree
from gpupath.records.validation import Validation
from gpupath.records.verdict import Verdict


@dataclass(eq=False, repr=False)
class Model:
    """A trained classifier as plain arrays, with the settings that its features were measured under."""

    pipeline: str
    classes: list[str]
    feature_names: list[str]
    parameters: dict[str, Any]
    """Nested arrays and plain values, laid out by the pipeline."""
    settings: dict[str, Any]
    validation: Validation | None
    """None only for a model that names no classes."""
    subjects: list[str]
    """Whom it was trained on: by name as `train` gives it, and by digest once it has been saved."""
    simulated: bool
    tables: dict[str, pd.DataFrame]
    provenance: dict[str, Any]
    """`training`, `checksums` and `sketches` of the specimens, `salt`, `fitted_by`, `device`, `versions`, `created`."""
    sources: Callable[[], Iterable[Path]] = field(default=tuple, metadata=UNSTORED)
    """Gives the files that it was trained on, which `save` never replaces. They are not saved with it."""

    @cached_property
    def identity(self) -> str:
        """A checksum of all that decides a prediction."""
        digest = xxhash.xxh3_64()

        def add_array(array: np.ndarray | np.generic) -> Any:
            if isinstance(array, np.generic) or array.dtype.kind not in "biuf":
                return array.tolist()
            digest.update(array.tobytes())
            return array.shape

        parts = [self.pipeline, self.classes, self.feature_names, self.parameters, self.settings]
        parts += (
            [] if self.threshold is None else [str(self.validation and self.validation.positive), str(self.threshold)]
        )
        digest.update(json.dumps(parts, sort_keys=True, default=add_array).encode())
        return digest.hexdigest()

    @property
    def threshold(self) -> float | None:
        """The probability from which the positive class is called. With None, the likeliest class is."""
        return self.validation.threshold if self.validation else None

    def decide(self, verdict: Verdict) -> Verdict:
        """A verdict at this model's operating point, withheld or cautioned if the model did no better than chance."""
        return replace(Decision.of(self.validation)(verdict), simulated_model=self.simulated)

    def subject_verdict(self, verdicts: Iterable[Verdict]) -> Verdict:
        """One verdict from those of a subject's sites or stacks: by their mean probabilities, less the faulty ones.

        Example:
            >>> model.subject_verdict(spectra.analyze(site, model).verdict for site in sites)
        """
        return self.subject_decision.of_all(list(verdicts))

    @cached_property
    def subject_decision(self) -> SubjectDecision:
        """The rule of `subject_verdict`."""
        return SubjectDecision.for_subjects(self.validation, self.settings.get("margin", 0))

    @property
    def cautions(self) -> list[str]:
        """What a reader of its figures on new subjects must know of its training, as sentences."""
        found = self.validation.cautions if self.validation else []
        doubts = [f"{each[0].upper()}{each[1:]}." for each in Decision.of(self.validation).doubts]
        return [*(each.replace("Caution:", "Caution, from the model's training:", 1) for each in found), *doubts]

    def was_trained_on(self, subject: str) -> bool:
        """Whether a subject of this name was among those that it learned from."""
        salt = self.provenance.get("salt")
        return (subject_digest(subject, salt) if salt else plain(subject)) in self._subjects

    @cached_property
    def _subjects(self) -> set[str]:
        return set(map(plain, self.subjects))

    def anonymous(self) -> Model:
        """The same model with no name of a subject or a file, as it is saved and reported."""
        if "salt" in self.provenance:
            return self
        salt = self.identity
        return replace(
            self,
            subjects=sorted(subject_digest(subject, salt) for subject in self.subjects),
            validation=self.validation and unnamed_validation(self.validation),
            tables={name: unnamed(table) for name, table in self.tables.items()},
            provenance=self.provenance | {"salt": salt},
        )

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the `anonymous` model as one HDF5 file, which `gpupath.load` opens and which may be passed on."""
        refuse_source(path, self.sources())
        tables = {"table_checksums": table_checksums(self.sources())}
        saved = self.anonymous()
        hdf5.write_tree(path, "model", to_tree(replace(saved, provenance=tables | saved.provenance)), overwrite)

    def refuse_output(self, path: Path, columns: Iterable[str]) -> None:
        """Refuse to put an export with these `columns` in the place of a table that it may have been trained on.

        A saved model holds no path, and knows its tables by their bytes. One that was first saved in format 1 knows
        none, and so replaces only an earlier export of the same kind.
        """
        if not (found := table_checksums([path])):
            return
        if set(found) & set(self.provenance.get("table_checksums", ())):
            raise Error(f"{path} is an input of the model, and is never replaced. Choose another name for the output.")
        if not self._knows_its_tables and not has_header(read_text(path, "replace"), list(map(column_name, columns))):
            raise Error(
                f"{path} may be an input of the model, which is too old to know its inputs. Choose another name for "
                "the output, or delete the file first."
            )

    @property
    def _knows_its_tables(self) -> bool:
        return "sketches" in self.provenance  # both came with format 2, and saving an older model adds only the one

    def save_cases(self, path: PathLike, overwrite: bool = False) -> None:
        """Write each held-out call with its specimen, subject and label as a CSV, which is to stay at the lab."""
        if self.validation is None or "salt" in self.provenance:
            raise Error("This model has no named cases. Only a validated model that comes straight from `train` has.")
        refuse_source(path, self.sources())
        write_table(self.validation.predictions, path, overwrite)

    def __repr__(self) -> str:
        data = "simulated " * self.simulated
        return f"<{self.pipeline} model for {self.classes}, trained on {len(self.subjects)} {data}subjects>"

    def _repr_html_(self) -> str:
        facts = {
            "Classes": ", ".join(self.classes),
            "Subjects": f"{len(self.subjects):,}{simulated_note(self.simulated)}",
            "Features": len(self.feature_names),
            "Validation": self.validation,
            "Created": self.provenance.get("created"),
            "Identity": self.identity,
        }
        return card(f"{self.pipeline.capitalize()} model", facts)
