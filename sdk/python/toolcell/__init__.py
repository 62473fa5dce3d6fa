"""Write toolcell plugins as ordinary Python functions.

    @tool
    def count_words(path: ReadPath) -> int:
        '''Count the words in a file.'''
        return len(path.read_text().split())

A tool gets nothing that it does not declare, and the host checks every operation itself. Outside a plugin
a tool is still a plain function, and `toolcell.testing` stands in for the host.
"""

from ._context import Reach, log, progress, reach, state
from ._needs import FetchUrl, Needs, ReadPath, Secret, WritePath
from ._tool import tool
from ._values import Image, InvalidArguments

__all__ = [
    "FetchUrl",
    "Image",
    "InvalidArguments",
    "Needs",
    "Reach",
    "ReadPath",
    "Secret",
    "WritePath",
    "log",
    "progress",
    "reach",
    "state",
    "tool",
]
