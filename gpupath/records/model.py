"""A trained classifier, as plain arrays."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from gpupath.io.files import PathLike
from gpupath.io.store import hdf5
from gpupath.records.notebook import card, simulated_note
from gpupath.records.storage import to_tree
from gpupath.records.validation import Validation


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
    """Whom it was trained on."""
    simulated: bool
    tables: dict[str, pd.DataFrame]
    provenance: dict[str, Any]
    """`training`, `checksums` of the specimens, `fitted_by`, `device`, `versions` and `created`."""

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
        digest.update(json.dumps(parts, sort_keys=True, default=add_array).encode())
        return digest.hexdigest()

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        hdf5.write_tree(path, "model", to_tree(self), overwrite)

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
