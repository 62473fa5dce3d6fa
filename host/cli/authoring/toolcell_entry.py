"""Stands in for the plugin's `app` in a build, and fits Python to a sandbox that holds no modules."""

import contextlib
import encodings
import importlib
import pkgutil
import sys
import traceback
from types import TracebackType

from toolcell_guest.randomness import reseeded_in_each_call


def report(_kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Python's own hook opens source files, and those denials would hide the crash."""
    print("Traceback (most recent call last):", file=sys.stderr)
    for frame, line in traceback.walk_tb(trace):
        print(f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}', file=sys.stderr)
    print(f"{type(error).__name__}: {error}", file=sys.stderr)


with reseeded_in_each_call():
    app = importlib.import_module("app")

# The standard library imports these on first use, when it is too late.
for name in ["_strptime", *(f"encodings.{codec.name}" for codec in pkgutil.iter_modules(encodings.__path__))]:
    with contextlib.suppress(ImportError):
        importlib.import_module(name)

if sys.excepthook is sys.__excepthook__:
    sys.excepthook = report
sys.modules[__name__] = app
