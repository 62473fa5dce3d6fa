"""What a tool may reach, as far as the operator grants it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict


@dataclass(frozen=True)
class Binds:
    """Marks an argument as a need for just what it names."""

    capability: str


#: A file or directory that the call may read. It arrives real and absolute.
ReadPath = Annotated[Path, Binds("read")]
#: A file or directory that the call may read and write.
WritePath = Annotated[Path, Binds("write")]
#: A URL that the call may GET or HEAD, as it may the redirects from it.
FetchUrl = Annotated[str, Binds("http")]


@dataclass(frozen=True)
class Secret:
    """A value that the host adds to requests. The plugin never sees it."""

    name: str
    send_to: str | None = None
    header: str | None = None
    query: str | None = None
    #: The text around the value, as in "Bearer {}".
    format: str | None = None


class Needs(TypedDict, total=False):
    """In any of these, "*" is whatever is granted."""

    read: str | Sequence[str] | None
    write: str | Sequence[str] | None
    http: str | Sequence[str] | None
    env: str | Sequence[str] | None
    secret: Secret | Sequence[Secret] | Literal["*"] | None
    state: Literal["read", "write"] | None


def listed(needs: Needs, **flags: bool) -> Iterator[dict[str, Any]]:
    """The needs as the contract writes them."""
    for capability, targets in needs.items():
        if capability not in Needs.__annotations__:
            raise TypeError(f"{capability!r} is not one of the needs {', '.join(Needs.__annotations__)}")
        for target in targets if isinstance(targets, list | tuple) else [targets]:
            if isinstance(target, Secret):
                delivery = asdict(target)
                yield {"capability": capability, "target": delivery.pop("name"), **delivery, **flags}
            elif target is not None:
                yield {"capability": capability, "target": target, **flags}
