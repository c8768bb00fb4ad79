"""Importing a command's modules, which takes seconds."""

import gc
import importlib
from types import ModuleType


def imported(name: str) -> ModuleType:
    """Imports make many objects and little garbage, so the collector would search them in vain: now, and at exit."""
    gc.disable()
    try:
        return importlib.import_module(f"hdm.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()
