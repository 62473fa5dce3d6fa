"""Finds what a file imports, without running it, and what of that cannot work in a plugin."""

import ast
import importlib.machinery
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

#: These use sockets, and network.py gives them the host's gate. What they import in turn is not judged.
ADAPTED = {"httpx", "requests"}
_IMPORT = re.compile(rb"^[ \t]*(?:import|from)[ \t]+(\w+)", re.MULTILINE)
_CANNOT_WORK = {
    re.compile(
        r"^(subprocess\.(run|Popen|call|check_\w+|get\w*output)|os\.(system|popen|fork)|multiprocessing\.)"
    ): ("starts a program, which a plugin cannot; do that work with a library"),
    re.compile(
        r"^(socket\.(socket|create_\w+)|asyncio\.open_connection|smtplib\.|ftplib\.|imaplib\.|urllib3\.Pool)"
    ): ("opens a socket, which a plugin cannot; use urllib, requests or httpx"),
}
_MCP_ADVICE = (
    "it is a server on the `mcp` package, which needs pydantic 2, and that has no build for WASI. "
    'Porting one takes a few changed lines: see "Porting a FastMCP server" in toolcell\'s docs/python.md'
)


class CannotWork(Exception):
    """A reason to fail the build, which needs no traceback."""


@dataclass
class Survey:
    #: The author's own files that the first one leads to.
    own_files: list[Path] = field(default_factory=list)
    #: The modules that those import for certain, even if only inside a function.
    certain: list[str] = field(default_factory=list)
    #: The file or directory of each package that may be imported, by its name.
    packages: dict[str, list[Path]] = field(default_factory=dict)


def _places(name: str) -> list[Path]:
    spec = None if name in sys.stdlib_module_names else importlib.machinery.PathFinder.find_spec(name)
    return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]] if spec else []


def files_at(place: Path, pattern: str = "*") -> list[Path]:
    return sorted(file for file in place.rglob(pattern) if file.is_file()) if place.is_dir() else [place]


def _imports(node: ast.AST, is_certain: bool = True) -> Iterator[tuple[str, bool]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, is_certain) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module, is_certain
    for child in ast.iter_child_nodes(node):
        yield from _imports(child, is_certain and not isinstance(node, ast.Try | ast.If))


def _calls(tree: ast.AST) -> Iterator[str]:
    """The full name of what each call calls, as far as the file's imports tell."""
    names: dict[str, str] = {}
    called = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute):
            called.append(ast.unparse(node.func).partition("."))
    yield from (
        names[first] + dot + rest for first, dot, rest in called if first in names and "(" not in rest
    )


def check_file(file: Path, owner: str, unused: list[str]) -> None:
    source = file.read_bytes()
    # Parsing is slow, and most files name none of these.
    if owner in unused or not re.search(
        rb"subprocess|socket|multiproc|\bos\.[spf]|p?lib\b|urllib3|open_conn", source
    ):
        return
    for called in _calls(ast.parse(source, file)):
        for pattern, reason in _CANNOT_WORK.items():
            if pattern.match(called) and called.partition(".")[0] not in unused:
                way_out = f"If no tool needs that part of it, add --unused {owner}"
                raise CannotWork(f"{owner} calls {called} in {file.name}, and so {reason}. {way_out}")


def metadata(found: Survey) -> list[Path]:
    """The files in which the packages give their versions and entry points."""
    files = []
    for directory in {place.parent for places in found.packages.values() for place in places}:
        for record in directory.glob("*.dist-info/RECORD"):
            if not found.packages.keys().isdisjoint(re.findall(r"^\w+", record.read_text(), re.MULTILINE)):
                files += [record.with_name(name) for name in ("METADATA", "entry_points.txt")]
    return [file for file in files if file.is_file()]


def native_code(name: str, places: list[Path]) -> str | None:
    if any(file.suffix in (".so", ".pyd", ".dylib") for place in places for file in files_at(place)):
        return f"{name} has native code, and a plugin runs only WebAssembly; use a package in pure Python"
    return None


def survey(entry: Path, unused: list[str]) -> Survey:
    found = Survey(own_files=[entry])
    pending = []
    for file in found.own_files:
        check_file(file, file.stem, unused)
        for module, is_certain in _imports(ast.parse(file.read_bytes(), file)):
            name = module.partition(".")[0]
            if name in ("mcp", "fastmcp"):
                raise CannotWork(_MCP_ADVICE)
            found.certain += [module] if is_certain and name not in unused else []
            own = [
                it
                for place in _places(name)
                if place.is_relative_to(entry.parent)
                for it in files_at(place, "*.py")
            ]
            found.own_files += [it for it in own if it not in found.own_files]
            pending += [] if own else [name]
    while pending:
        name = pending.pop()
        places = [it for it in _places(name) if not it.is_relative_to(entry.parent)]
        if name in found.packages or not places:
            continue
        found.packages[name] = places
        sources = (file.read_bytes() for place in places for file in files_at(place, "*.py"))
        pending += {imported.decode() for source in sources for imported in _IMPORT.findall(source)}
    return found
