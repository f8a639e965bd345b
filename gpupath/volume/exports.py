"""A stack's result in the formats of other tools."""

from collections.abc import Iterator
from pathlib import Path

from gpupath.device import to_host
from gpupath.io.annotations import write_label_image, write_outlines
from gpupath.io.images.stacks import write_stack
from gpupath.io.outlines import Outline
from gpupath.pipeline.exports import Writer, chosen_part, table_as_csv
from gpupath.volume.results import Result


def _stack_outlines(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    from scipy.ndimage import value_indices

    labels = to_host(result.arrays[chosen_part(part, ["nuclei"])])

    def outlines() -> Iterator[Outline]:
        for z, plane in enumerate(labels):
            for number, (y, x) in value_indices(plane, ignore_value=0).items():
                mask = plane[y.min() : y.max() + 1, x.min() : x.max() + 1] == number
                yield Outline.from_mask(mask, (y.min(), x.min()), label="nucleus", plane=z, name=str(number))

    write_outlines(path, outlines(), overwrite=overwrite)


def _stack_image(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    part = chosen_part(part, [name for name in ("nuclei", "supervoxels", "image") if name in result.arrays])
    write = write_stack if part == "image" else write_label_image
    array, simulated = to_host(result.arrays[part]), result.simulated
    write(path, array, result.spacing_um, simulated=simulated, overwrite=overwrite)


EXPORTS: dict[str, Writer] = {".csv": table_as_csv, ".geojson": _stack_outlines, ".ome.tif": _stack_image}
