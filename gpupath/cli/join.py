"""`gpupath join`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gpupath.cli.options import OverwriteOption
from gpupath.cli.output import say
from gpupath.errors import Error
from gpupath.io.joining import join_labels


def join(
    labels: Annotated[Path, Parameter(help="A CSV or workbook with subject, site, label and any other columns.")],
    run_folder: Annotated[Path, Parameter(help="A folder of recordings. Its subfolders are searched too.")],
    /,
    *,
    out: Annotated[Path, Parameter(help="The manifest to write (.csv).")],
    label_column: Annotated[str, Parameter(help="The column that holds the class.")] = "label",
    subject_column: Annotated[str, Parameter(help="The column that holds the subject.")] = "subject",
    site_column: Annotated[str, Parameter(help="The column that holds the site.")] = "site",
    by_subject: Annotated[bool, Parameter(help="Give a label to all of its subject's sites.")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Make a manifest from recordings and the labels that came later, and say what matched nothing."""
    columns = {"label": label_column, "subject": subject_column, "site": site_column}
    joined = join_labels(labels, run_folder, out, columns=columns, by_subject=by_subject, overwrite=overwrite)
    if rows := joined.unmatched_rows:
        say(f"{len(rows)} row(s) of {labels} have no recording:", *(f"  line {n}: {whom}" for n, whom in rows.items()))
    if recordings := joined.unmatched_recordings:
        lines = (f"  {path.relative_to(run_folder)}: {why}" for path, why in recordings.items())
        say(f"{len(recordings)} recording(s) have no label, and are left out:", *lines)
    if joined.manifest.empty:
        raise Error(f"No recording in {run_folder} has a label in {labels}, so {out} was not written.")
    say(f"{len(joined.manifest)} recording(s) have a label: {out}")
