"""One tool for each thing that a Python plugin is promised."""

from __future__ import annotations

import asyncio
import datetime
import enum
import importlib.metadata
import os
import random
import sqlite3
import tempfile
import urllib.request
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

import httpx
import requests

from toolcell import (
    FetchUrl,
    Image,
    InvalidArguments,
    ReadPath,
    Secret,
    WritePath,
    log,
    progress,
    state,
    tool,
)

GREETING = os.environ.get("GREETING", "Hello")
DICE = random.Random()
SESSION = httpx.Client()
API = "https://api.vendor.example"
TOKEN = Secret("token", send_to=API, header="Authorization", format="Bearer {}")


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Item:
    name: str
    size: Size = Size.SMALL
    parts: list[Item] = field(default_factory=list)


class Receipt(TypedDict):
    sizes: list[str]
    due: datetime.date
    note: int | str | None


@tool(optional={"env": "GREETING"})
def greet(name: str) -> str:
    """Greet someone."""
    return f"{GREETING}, {name}!"


@tool
def order(
    item: Item, day: datetime.date, speed: Literal["slow", "fast"] = "slow", note: int | str | None = None
) -> Receipt:
    """Order an item.

    Args:
        item: What to order,
            with its parts.
        day (date): When it is ordered.
    """
    sizes = [it.size.name for it in [item, *item.parts]]
    return {"sizes": sizes, "due": day + datetime.timedelta(days=1 if speed == "fast" else 7), "note": note}


@tool
def copy(source: ReadPath, to: WritePath, also: str = "") -> None:
    """Copy a file, and then read another."""
    to.write_text(source.read_text())
    if also:
        Path(also).read_text()


@tool(http=f"GET,POST {API}/repos/{{repo/}}/", secret=TOKEN)
async def issues(repo: str, library: Literal["urllib", "requests", "httpx", "async"], path: str = "") -> str:
    """Post to a repository with one of the libraries."""
    url = f"{API}/repos/{path or urllib.parse.quote(repo, safe='')}/issues?a=1"
    if library == "urllib":
        return urllib.request.urlopen(url, b"body").read().decode()
    if library == "requests":
        return requests.post(url, data="body", timeout=20).text
    if library == "httpx":
        return SESSION.post(url, content="body").text
    async with httpx.AsyncClient() as client:
        await asyncio.sleep(0.01)
        first, _ = await asyncio.gather(*(client.post(url, content="body") for _ in range(2)))
        return first.text


@tool
def fetch(url: FetchUrl) -> list[str]:
    """Get a page with each library."""
    return [
        urllib.request.urlopen(url).read().decode(),
        requests.get(url).text,
        httpx.get(url, follow_redirects=True).text,
    ]


@tool
def everyday(module: str) -> list[str]:
    """Use what programs take for granted."""
    import zoneinfo

    with tempfile.TemporaryDirectory() as directory:
        left_by_others = os.listdir(tempfile.gettempdir())
        database = sqlite3.connect(f"{directory}/a.db")
        database.execute("create table t (n)")
        database.execute("insert into t values (42)")
        database.commit()
        (number,) = database.execute("select n from t").fetchone()
        database.close()
    tempfile.mkstemp()
    noon = datetime.datetime(2030, 7, 1, 12, tzinfo=datetime.timezone.utc)
    tokyo = noon.astimezone(zoneinfo.ZoneInfo("Asia/Tokyo"))
    return [
        str(len(left_by_others)),
        str(number),
        tokyo.isoformat(),
        importlib.import_module(module).__name__,
    ]


@tool
def unusual(url: FetchUrl, power: int) -> list[int | str]:
    """Give a package's version, why a request has failed, and a large number."""
    try:
        failure = requests.get(url, timeout=0.1).text
    except requests.Timeout as error:
        failure = str(error)
    return [importlib.metadata.metadata("httpx")["Name"], failure, 2**power + 1]


@tool
def roll() -> list[str]:
    """Give random values."""
    return [str(DICE.random()), str(random.random()), str(uuid.uuid4())]


@tool(state="write")
def count(fail: bool = False) -> int:
    """Count the calls."""
    state.set(state.get(0) + 1)
    progress(1, 2, "half")
    log.info("counted")
    if fail:
        raise ValueError("it went wrong")
    return state.get()


@tool
def picture(ok: bool = True) -> list[Image | str]:
    """Give a picture."""
    if not ok:
        raise InvalidArguments("ask nicely")
    return ["a dot", Image(b"\x89PNG", "image/png")]
