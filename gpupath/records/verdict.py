"""The call on one specimen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpupath.records.storage import ADDED

INDETERMINATE = "indeterminate"
TOO_CLOSE, GUESSING = "too close to call", "the model is no better than chance"
"""How the two reasons begin that find no fault with the specimen."""


@dataclass(frozen=True)
class Verdict:
    """The call on one specimen."""

    label: str | None = None
    """A class; `indeterminate` if there are reasons; None if there was no model and nothing is wrong."""
    probability: float | None = None
    """Of the class that was called or, where the verdict is indeterminate, that would have been."""
    reasons: tuple[str, ...] = ()
    """Why no class is given."""
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    simulated_model: bool = False
    """The model was trained on simulated data."""
    cautions: tuple[str, ...] = field(default=(), metadata=ADDED)
    """What a reader of the class must know about the model, or about what it did to the specimen."""

    @classmethod
    def of(
        cls, probabilities: Mapping[str, float], reasons: Sequence[str] = (), cautions: Sequence[str] = ()
    ) -> Verdict:
        """The likeliest class, unless there is a reason to withhold it."""
        shares = {name: float(share) for name, share in probabilities.items()}
        best = max(shares, key=shares.__getitem__, default=None)
        label = INDETERMINATE if reasons else best
        return cls(label, max(shares.values(), default=None), tuple(reasons), shares, cautions=tuple(cautions))

    @property
    def faults(self) -> tuple[str, ...]:
        """The reasons that speak against the specimen, and not just of the model's doubt."""
        return tuple(reason for reason in self.reasons if not reason.startswith((TOO_CLOSE, GUESSING)))

    def __str__(self) -> str:
        if self.reasons:
            text = f"{INDETERMINATE}: {'; '.join(self.reasons)}"
        elif self.label is None:
            text = "measured; a class needs a model trained on labels"
        else:
            text = self.label + ("" if self.probability is None else f" (probability {self.probability:.2f})")
        cautions = [*self.cautions, *["model trained on simulated data"] * self.simulated_model]
        return text + "".join(f" [{caution}]" for caution in cautions)
