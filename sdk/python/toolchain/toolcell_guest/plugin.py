"""Loads the author's file in the build, and leaves in memory all that its calls will need."""

import importlib
import importlib.machinery
import importlib.util
import json
import mimetypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolcell._tool import Definition

from . import loop, network, survey
from .archive import Archive, standard_library
from .randomness import reseeded_in_each_call
from .survey import CannotWork

#: Where componentize-py shows the third directory of its Python path, which is the author's.
PROJECT = Path("/2")
#: The author's file is imported under this name, since its own may be no identifier, or a standard module's.
MAIN = "toolcell_main"
#: The standard library imports these on first use, and compiling them again would slow each call that does.
OFTEN_IMPORTED_LATE = ["_strptime", "encodings.idna", "encodings.utf_8_sig", "importlib.resources._adapters"]


@contextmanager
def _noting_variables(asked: set[str]) -> Iterator[None]:
    environment: Any = type(os.environ)
    plain = environment.__getitem__

    def noting(self: object, name: str) -> Any:
        asked.add(name)
        return plain(self, name)

    environment.__getitem__ = noting
    yield
    environment.__getitem__ = plain


class Plugin:
    def __init__(self, file: str, unused: list[str]) -> None:
        self._entry = PROJECT / file
        self._asked_in_build: set[str] = set()
        found = survey.survey(self._entry, unused)
        self._own_files = {str(file) for file in found.own_files}
        with reseeded_in_each_call():
            loop.install()
            network.adapt(found.packages)
            adapted = set(sys.modules)
            self._import_all(found)
        for name, module in list(sys.modules.items()):
            owner, source = name.partition(".")[0], getattr(module, "__file__", None)
            if owner in found.packages and name not in adapted and source:
                survey.check_file(Path(source), owner, unused)
        self.description = json.dumps({"tools": [it.listing for it in self._definitions.values()]})

        places = [place for places in found.packages.values() for place in places]
        if "zoneinfo" in sys.modules:
            importlib.import_module("zoneinfo").reset_tzpath([])
            places += map(Path, importlib.import_module("tzdata").__path__)
        # This would look for the system's own lists in each call.
        mimetypes.init([])
        packages = [file for place in places for file in survey.files_at(place)]
        Archive([*standard_library(), *found.own_files, *packages, *survey.metadata(found)]).take_over()

    def _import_all(self, found: survey.Survey) -> None:
        try:
            with _noting_variables(self._asked_in_build):
                self._run_top_level()
            for name in [*found.certain, *OFTEN_IMPORTED_LATE]:
                importlib.import_module(name)
        except ImportError as error:
            trace, files = error.__traceback__, []
            while trace:
                files.append(Path(trace.tb_frame.f_code.co_filename))
                trace = trace.tb_next
            for name, places in found.packages.items():
                is_involved = any(file.is_relative_to(place) for file in files for place in places)
                if is_involved and (problem := survey.native_code(name, places)):
                    raise CannotWork(problem) from None
            is_standard = (error.name or "").partition(".")[0] in sys.stdlib_module_names
            error.add_note(
                "A plugin's Python lacks it." if is_standard else "Install it in a .venv beside the file."
            )
            raise
        except KeyError as error:
            if error.args and error.args[0] in self._asked_in_build:
                error.add_note("The top of a file runs in the build too, where no variable is set.")
            raise

    def _run_top_level(self) -> None:
        finder = sys.meta_path[-1]
        spec = finder.find_spec(self._entry.stem, [str(PROJECT)]) if "." not in self._entry.stem else None
        if not spec or spec.origin != str(self._entry):
            raise CannotWork(
                f"{self._entry.name} cannot be imported; give it a name with one dot, that no folder has"
            )
        loader: Any = spec.loader
        module = importlib.util.module_from_spec(
            importlib.machinery.ModuleSpec(MAIN, None, origin=spec.origin)
        )
        module.__file__ = spec.origin
        sys.modules[MAIN] = module
        exec(loader.get_code(spec.name), vars(module))
        own = [it for it in sys.modules.values() if getattr(it, "__file__", None) in self._own_files]
        marked = {id(it): it for each in own for it in vars(each).values() if "toolcell_marks" in dir(it)}
        self._definitions: dict[str, Definition] = {}
        for definition in map(Definition, marked.values()):
            earlier = self._definitions.setdefault(definition.name, definition)
            if earlier.function.__code__ != definition.function.__code__:
                raise CannotWork(f"two tools are named {definition.name}")
        if not self._definitions:
            raise CannotWork("it has no tool; put @tool, from the toolcell package, above a function")

    def definition(self, name: str) -> Definition:
        # What the top level made of a variable that was not set in the build is wrong for a call that has it.
        if self._asked_in_build and any(asked in os.environ for asked in self._asked_in_build):
            for module_name, module in list(sys.modules.items()):
                if getattr(module, "__file__", None) in self._own_files:
                    del sys.modules[module_name]
            self._run_top_level()
        return self._definitions[name]
