"""Imports and includes run one way, and the package declares what it imports."""

import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Each may use those before it.
CPP_FOLDERS = ["base", "kernels", "ops", "runtime", "provider"]
PYTHON_PACKAGES = ["_launch", "_packages", "_drawing", "_compiler", "_data", "_importers", "_tools"]
COMPILER_STAGES = ["graph", "read", "lower", "partition", "simplify", "calibrate", "detect", "quantize", "target"]
COMPILER_STAGES += ["write", "export"]
QUANTIZER_STAGES = ["formats", "ranges", "precision", "weights"]


def includes():
    """Each C++ file of csrc, with the files of csrc that it includes."""
    source = ROOT / "csrc"
    return {
        path.relative_to(source).as_posix(): re.findall(r'^#include "(\w+/.+)"', path.read_text(), re.MULTILINE)
        for path in source.rglob("*")
        if path.suffix in (".cc", ".h")
    }


def imports():
    """Each module of the package, with the modules that it imports, also inside functions."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "tidl_ep").rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }
    graph = {}
    for module, path in paths.items():
        package, used = ".".join(path.parent.relative_to(ROOT).parts), set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                used |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                used |= {name if (name := f"{base}.{alias.name}") in paths else base for alias in node.names}
        graph[module] = used
    return graph


def upward_edges(graph, order, part_of):
    rank = {name: index for index, name in enumerate(order)}
    return [
        (user, used)
        for user, all_used in graph.items()
        for used in all_used
        if rank.get(part_of(used), -1) > rank.get(part_of(user), len(order))
    ]


def test_includes_run_one_way():
    graph = includes()
    assert {path.split("/")[0] for path in graph} == set(CPP_FOLDERS)
    assert upward_edges(graph, CPP_FOLDERS, lambda path: path.split("/")[0]) == []
    TopologicalSorter(graph).prepare()  # raises on a cycle


@pytest.mark.parametrize(
    ("package", "order"),
    [
        ("tidl_ep", PYTHON_PACKAGES),
        ("tidl_ep._compiler", COMPILER_STAGES),
        ("tidl_ep._compiler.quantize", QUANTIZER_STAGES),
    ],
)
def test_imports_run_one_way(package, order):
    graph = imports()
    assert {path.parent.name for path in ROOT.joinpath(*package.split(".")).glob("*/__init__.py")} == set(order)
    assert upward_edges(graph, order, lambda name: name.removeprefix(f"{package}.").split(".")[0]) == []
    TopologicalSorter(graph).prepare()  # raises on a cycle


def test_what_other_pythons_load_stands_alone():
    used = {name for module, names in imports().items() if module.startswith("tidl_ep._launch") for name in names}
    assert [name for name in used if name.startswith("tidl_ep") and not name.startswith("tidl_ep._launch")] == []


def test_every_installed_library_that_is_imported_is_a_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {requirement.split(">=")[0] for requirement in project["dependencies"]}
    libraries = {name.split(".")[0] for used in imports().values() for name in used}
    distributions = packages_distributions()
    imported = {
        library: {name.lower() for name in distributions[library]}
        for library in libraries - sys.stdlib_module_names - {"tidl_ep"}
        if library in distributions
    }
    assert [library for library, names in imported.items() if not names & declared] == []
