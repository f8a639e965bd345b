"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import gpupath
from gpupath import kernels

LAYERS = [
    {"errors"},
    {"options", "progress", "kernels"},
    {"device"},
    {"io"},
    {"learn"},
    {"pipeline"},
    set(gpupath.PIPELINES),
    {"live", "report", "export"},
    {"batch", "viewer", "demo"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}
ROOT = Path(gpupath.__file__).parent
FILES = [(path.relative_to(ROOT).parts[0].removesuffix(".py"), path) for path in ROOT.rglob("*.py")]
FILES += [("kernels", path) for path in Path(kernels.__file__).parent.glob("*.py")]


def imports(part):
    """Each (file, dotted name) that one part of the package imports."""
    for path in (path for owner, path in FILES if owner == part):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path.name, [*node.module.split("."), alias.name]) for alias in node.names)


@pytest.mark.parametrize("part", sorted({part for part, _ in FILES} - {"__init__"}))
def test_a_part_imports_only_from_the_layers_below(part):
    for file, (package, *rest) in imports(part):
        if package == "gpupath" and rest and rest[0] in HEIGHT and rest[0] != part:
            assert HEIGHT[rest[0]] < HEIGHT[part], f"{part}/{file} imports {rest[0]}"
        assert part == "device" or package not in ("cupy", "cupyx", "cucim"), f"{part}/{file} imports {package}"


@pytest.mark.parametrize("part", ["live", "batch"])
def test_live_and_batch_name_no_pipeline(part):
    assert not [
        file for file, name in imports(part) if name[0] == "gpupath" and set(name[1:2]) & set(gpupath.PIPELINES)
    ]
