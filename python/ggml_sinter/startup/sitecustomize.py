"""Enables Sinter in each package as a program imports it. `sinter run` puts this folder on PYTHONPATH.

Every Python that the program starts runs this, so it loads nothing until it is needed.
"""

from __future__ import annotations  # the program may start an older Python

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType

HERE = os.path.dirname(os.path.abspath(__file__))


def load(spec: ModuleSpec | None) -> ModuleType:
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Finder:
    """Finds a package as the other finders would, and serves it once it has been imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ("llama_cpp", "_pywhispercpp", "stable_diffusion_cpp"):
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None or spec.origin is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_serve(module: ModuleType) -> None:
            execute(module)
            # By its path, as the program's environment need not be Sinter's.
            load(spec_from_file_location("_sinter_run", os.path.join(HERE, "..", "__init__.py")))._serve(module)

        spec.loader.exec_module = execute_and_serve  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, Finder())

# This file hides the environment's own, which must still run.
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
hidden = PathFinder.find_spec("sitecustomize")
if hidden:
    load(hidden)
