"""What a firmware function computes: its arguments, the secrets to try, and the right answer.

Each module here defines subclasses of `Operation`; a manifest picks one by its `name`.
"""

import importlib
import pkgutil
from functools import cache

from leaklab.targets.operations.base import Argument, Operation, Values

__all__ = ["Argument", "Operation", "Values", "operations"]


@cache
def operations() -> dict[str, type[Operation]]:
    """Every operation, by name."""
    modules = (
        importlib.import_module(f"{__name__}.{info.name}")
        for info in pkgutil.iter_modules(__path__)
    )
    return {
        value.name: value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Operation) and "name" in vars(value)
    }
