import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import viewfold

PACKAGE = Path(viewfold.__file__).parent
LAYERS = [
    ["errors", "lazy", "state"],
    ["rules"],
    ["data", "transport"],
    ["io"],
    ["nn"],
    ["base"],
    ["methods"],
    ["tasks"],
    ["evaluation"],
    ["report"],
    ["persist"],
    ["cli"],
    ["__main__"],
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
MODULES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})


def imported_parts(path):
    """The top-level parts of viewfold that a module imports, anywhere in its text."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            package, part, *_ = [*name.split("."), "__version__"]
            if package == "viewfold" and part != "__version__":
                yield part if part in HEIGHT else viewfold._MODULES[part].split(".")[1]


def test_imports_run_downwards_only():
    upwards = [
        f"{path.relative_to(PACKAGE)} imports {part}"
        for path in MODULES
        for own in [path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for part in imported_parts(path)
        if part != own and HEIGHT[part] >= HEIGHT[own]
    ]
    assert not upwards


def test_the_package_imports_nothing_heavy_and_views_need_no_pytorch():
    script = (
        "import sys, viewfold\n"
        "assert not {'numpy', 'pandas', 'sklearn', 'torch'} & set(sys.modules)\n"
        "viewfold.read, [getattr(viewfold.data, name) for name in viewfold.data.__all__]\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("part", ["", ".data", ".evaluation", ".methods", ".report", ".transport"])
def test_every_public_name_exists_and_is_in_the_reference(part):
    package = import_module(f"viewfold{part}")
    reference = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(package.__all__) <= set(dir(package))
    assert not [name for name in package.__all__ if not getattr(package, name).__doc__]
    assert not [name for name in package.__all__ if f".{name}\n" not in reference]
    assert not hasattr(package, "no_such_name")
