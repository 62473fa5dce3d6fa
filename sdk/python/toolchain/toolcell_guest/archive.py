"""Keeps modules and their data in memory, since no call can read them from the disk."""

import importlib.abc
import importlib.machinery
import importlib.util
import io
import linecache
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from .survey import files_at

#: What cannot work in a plugin, or is large and of no use there.
_LEFT_OUT = {
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "site-packages",
    "test",
    "tkinter",
    "turtledemo",
    "venv",
    "_pyrepl",
}


def standard_library() -> list[Path]:
    top = Path(zipfile.__file__).parent.parent
    places = (place for place in top.iterdir() if place.name not in _LEFT_OUT)
    return [file for place in places for file in files_at(place, "*.py") if file.suffix == ".py"]


class _Loader(importlib.abc.SourceLoader):
    def __init__(self, archive: zipfile.ZipFile, file: str) -> None:
        self._archive, self._file = archive, file

    def get_filename(self, name: str | None = None) -> str:
        return self._file

    def get_data(self, path: str) -> bytes:
        try:
            return self._archive.read(path.lstrip("/"))
        except KeyError:
            raise FileNotFoundError(path) from None

    def get_resource_reader(self, name: str) -> "_Loader":
        return self

    def files(self) -> zipfile.Path:
        return zipfile.Path(self._archive, self._file.lstrip("/").rpartition("/")[0] + "/")


class Archive(importlib.abc.MetaPathFinder):
    def __init__(self, files: Iterable[Path]) -> None:
        packed = io.BytesIO()
        self._files = {str(file) for file in files if file.suffix not in (".pyc", ".so", ".pyd", ".dylib")}
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file in sorted(self._files):
                archive.writestr(file.lstrip("/"), Path(file).read_bytes())
        self._zip = zipfile.ZipFile(packed)
        self._directories = {str(above) for file in self._files for above in Path(file).parents}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        stems = [f"{directory}/{name.rpartition('.')[2]}" for directory in path or sys.path]
        for file in (stem + ending for stem in stems for ending in ("/__init__.py", ".py")):
            if file in self._files:
                return importlib.util.spec_from_file_location(name, file, loader=_Loader(self._zip, file))
        namespace = importlib.machinery.ModuleSpec(name, None)
        namespace.submodule_search_locations = [stem for stem in stems if stem in self._directories]
        return namespace if namespace.submodule_search_locations else None

    def find_distributions(self, context: Any) -> Iterator[Any]:
        """What `importlib.metadata` asks of a finder."""
        distribution = importlib.import_module("importlib.metadata").PathDistribution
        wanted = re.sub(r"[-_.]+", "_", context.name or "").lower()
        for directory in sorted(it for it in self._directories if it.endswith(".dist-info")):
            if wanted in ("", Path(directory).name.partition("-")[0].lower()):
                yield distribution(zipfile.Path(self._zip, directory.lstrip("/") + "/"))

    def _lines(self, file: str, *_: object) -> list[str]:
        if file not in self._files:
            return []
        return importlib.util.decode_source(self._zip.read(file.lstrip("/"))).splitlines(keepends=True)

    def take_over(self) -> None:
        """Has imports, packages' data and the lines of tracebacks come from here."""
        sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = self
        for module in list(sys.modules.values()):
            spec = getattr(module, "__spec__", None)
            if spec and spec.origin in self._files:
                spec.loader = module.__loader__ = _Loader(self._zip, spec.origin)
        patched: Any = linecache
        patched.updatecache, patched.checkcache = self._lines, lambda *_: None
