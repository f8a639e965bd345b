"""Everything that was found in one specimen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpupath.device import Array
from gpupath.io.files import PathLike
from gpupath.io.manifest import PATH_COLUMNS
from gpupath.io.store import hdf5
from gpupath.io.store.sources import files_behind, refuse_source
from gpupath.records.notebook import card, simulated_note
from gpupath.records.signature import Signature
from gpupath.records.storage import to_tree
from gpupath.records.verdict import Verdict


@dataclass(eq=False, repr=False)
class Result:
    """Everything that was found in one specimen."""

    pipeline: str
    verdict: Verdict
    objects: pd.DataFrame
    """A row for each nucleus, object or pair of classes."""
    features: dict[str, float]
    """The specimen's own numbers."""
    tables: dict[str, pd.DataFrame]
    arrays: dict[str, Array]
    """Images and spectra. They stay on the device until saved; `gpupath.device.to_host` fetches one."""
    settings: dict[str, Any]
    facts: dict[str, Any]
    """How the specimen was acquired."""
    timings: dict[str, float]
    """Seconds by stage."""
    provenance: dict[str, Any]
    """`input`, `sources`, `checksum`, `sketch`, `simulated`, `model`, `device`, `versions` and `created`."""

    @property
    def path(self) -> Path | None:
        """The file or folder that the specimen was read from; None for an array."""
        return Path(self.provenance["input"]) if self.provenance.get("input") else None

    @property
    def checksum(self) -> str | None:
        """Of the specimen's data. An array that was given on a GPU has none."""
        return self.provenance["checksum"]

    @property
    def simulated(self) -> bool:
        """Whether the specimen is simulated."""
        return self.provenance["simulated"]

    @property
    def signature(self) -> Signature:
        """What the specimen's data is known by, also after it has been saved in another form."""
        return Signature(self.checksum, self.provenance.get("sketch"))

    @property
    def measurements(self) -> pd.DataFrame:
        """The features of the objects that describe the specimen: no ids, no places, and none cut by the border."""
        return pd.DataFrame()

    @property
    def curves(self) -> pd.DataFrame:
        """The specimen's spectra, if it has any, as a row a point: `channel`, `axis`, `unit` and `intensity`."""
        return pd.DataFrame()

    def preview(self) -> np.ndarray | None:
        """A grey or RGB picture on the host, of any size and scale, by which to know the specimen at a glance."""
        return None

    @staticmethod
    def companions(path: Path) -> list[Path]:
        """The pipeline's function of this name."""
        return []

    def sources(self) -> Iterator[Path]:
        """The files and folders that the result was made from."""
        facts = (self.facts.get(name) for name in PATH_COLUMNS)
        return files_behind([self.path, *facts, *self.provenance.get("sources", ())], self.companions)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the result as one HDF5 file, which `gpupath.load` opens. None of its `sources` is ever replaced."""
        refuse_source(path, self.sources())
        hdf5.write_tree(path, "result", to_tree(self), overwrite)

    def summary(self) -> dict[str, Any]:
        """The verdict and where it came from, ready for JSON."""
        return {
            "pipeline": self.pipeline,
            "input": self.provenance["input"],
            **to_tree(self.verdict),
            "objects": len(self.objects),
            "device": self.provenance["device"],
            "seconds": sum(self.timings.values()),
        }

    def __repr__(self) -> str:
        return f"<{self.pipeline} result with {len(self.objects)} objects, {self.verdict}>"

    def _repr_html_(self) -> str:
        facts = {
            "Probabilities": ", ".join(f"{name} {share:.2f}" for name, share in self.verdict.probabilities.items()),
            "Objects": f"{len(self.objects):,}",
            "Input": f"{self.provenance.get('input') or 'an array'}{simulated_note(self.provenance.get('simulated'))}",
            "Device": self.provenance.get("device", {}).get("hardware"),
            "Time": f"{sum(self.timings.values()):.2f} s",
        }
        return card(f"{self.pipeline.capitalize()} result: {self.verdict}", facts, self.objects)
