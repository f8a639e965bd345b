"""Imports point one way."""

import ast
import tomllib
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import gpupath
from gpupath import kernels

LAYERS = [
    {"errors"},
    {"options", "progress", "kernels"},
    {"device", "keywords"},
    {"io"},
    {"records"},
    {"learn"},
    {"pipeline"},
    set(gpupath.PIPELINES),
    {"report", "views", "export"},
    {"live"},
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


MODULES = {
    ("gpupath", *path.relative_to(ROOT).with_suffix("").parts): path for owner, path in FILES if owner != "kernels"
}


def modules_imported(path):
    """gpupath's modules that a file imports, also inside functions. A package's own names are its `__init__`."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            name = tuple(f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split("."))
            candidates = (name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__"))
            yield from [each for each in candidates if each in MODULES][:1]


def test_no_folder_has_a_cycle_among_its_modules_and_subfolders():
    needs = defaultdict(set)
    for module, path in MODULES.items():
        for other in set(modules_imported(path)) - {module}:
            depth = next(i for i, (a, b) in enumerate(zip(module, other, strict=False), 1) if a != b)
            if module != ("gpupath", "__init__"):  # it names the parts above it only to load them on first use
                needs[module[:depth]].add(other[:depth])
    TopologicalSorter(needs).prepare()


def test_no_analysis_imports_a_simulator():
    for module, path in MODULES.items():
        if module[1] in gpupath.PIPELINES and module[2] not in ("__init__", "simulation", "simulator", "check"):
            assert not [other for other in modules_imported(path) if "simulation" in other], module


def test_a_folder_shows_its_steps_at_a_glance():
    assert max(Counter(module[:-1] for module in MODULES).values()) <= 16


def test_the_wheel_has_every_package():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    folders = {".".join(module[:-1]) for module in MODULES} | {"gpupath.kernels"}
    assert set(project["tool"]["setuptools"]["packages"]) == folders
