"""What the pipelines give back: verdicts, results, validations and models. All are plain data."""

from gpupath.records.model import Model
from gpupath.records.result import Result
from gpupath.records.validation import Validation
from gpupath.records.verdict import INDETERMINATE, Verdict

__all__ = ["INDETERMINATE", "Model", "Result", "Validation", "Verdict"]
