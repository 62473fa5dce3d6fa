"""Stands in for the plugin's `app` in a build, and fits Python to a sandbox that holds no modules."""

import contextlib
import encodings
import importlib
import pkgutil
import random
import sys
import traceback
import weakref
from types import TracebackType
from typing import Any


def report(_kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Python's own hook opens source files, and those denials would hide the crash."""
    print("Traceback (most recent call last):", file=sys.stderr)
    for frame, line in traceback.walk_tb(trace):
        print(f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}', file=sys.stderr)
    print(f"{type(error).__name__}: {error}", file=sys.stderr)


# Every call starts from the memory that the build leaves, so a generator that drew its own seed in the build
# would give the same numbers in each. These are such generators, by their `id`.
self_seeded: weakref.WeakValueDictionary[int, random.Random] = weakref.WeakValueDictionary()
plain_seed, plain_setstate, module_seed = random.Random.seed, random.Random.setstate, random.seed


def noting_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    plain_seed(self, a, version)
    if a is None:
        self_seeded[id(self)] = self
    else:
        self_seeded.pop(id(self), None)


def noting_setstate(self: random.Random, state: tuple[Any, ...]) -> None:
    plain_setstate(self, state)
    self_seeded.pop(id(self), None)


def seed_all() -> None:
    """Stands in for `random.seed`, which componentize-py calls as each instance starts."""
    random.seed = module_seed
    module_seed()
    for generator in self_seeded.values():
        plain_seed(generator)


# A type checker lets nothing replace a method, except through a value whose type it does not know.
patched: Any = random
patched.Random.seed, patched.Random.setstate = noting_seed, noting_setstate
app = importlib.import_module("app")
patched.Random.seed, patched.Random.setstate, patched.seed = plain_seed, plain_setstate, seed_all

# The standard library imports these on first use, when it is too late.
for name in ["_strptime", *(f"encodings.{codec.name}" for codec in pkgutil.iter_modules(encodings.__path__))]:
    with contextlib.suppress(ImportError):
        importlib.import_module(name)

if sys.excepthook is sys.__excepthook__:
    sys.excepthook = report
sys.modules[__name__] = app
