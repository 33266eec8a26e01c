"""Imports point only downward."""

import ast
from pathlib import Path

import subspan

LAYERS = [
    "__main__ __init__",
    "cli",
    "report",
    "distributed plot",
    "io",
    "model_selection",
    "completion",
    "calibration cluster decomposition monotone regression robust streaming",
    "_base",
    "fitted storage",
    "layout",
    "solvers",
    "datasets links losses metrics outages penalties scaling theory",
    "observations",
    "linalg progress",
    "_kernels",
    "_convergence _files _parameters _typing",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
ROOT = Path(subspan.__file__).parent


def imports():
    """Pairs of a part of the package and a dotted name that it imports, at any depth."""
    for path in ROOT.rglob("*.py"):
        part = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_point_downward():
    upward = set()
    for part, name in imports():
        package, target, *_ = *name.split("."), ""
        if package != "subspan" or target == part:
            continue
        # Only the outer layers may go through the package's public names.
        if DEPTH.get(target, DEPTH["model_selection"]) <= DEPTH[part]:
            upward.add((part, name))
    assert not upward


def test_only_the_kernels_import_numba():
    assert {part for part, name in imports() if name.startswith(("numba", "llvm"))} == {"_kernels"}
