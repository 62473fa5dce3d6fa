"""What componentize-py runs in the build. Every call starts from the memory that this leaves."""

import json
import sys
import traceback
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True

from componentize_py_types import Err  # noqa: E402
from wit_world import exports  # noqa: E402
from wit_world.exports import tools  # noqa: E402

from toolcell import InvalidArguments, _context  # noqa: E402
from toolcell_guest.host import RealHost  # noqa: E402
from toolcell_guest.plugin import PROJECT, Plugin  # noqa: E402
from toolcell_guest.survey import CannotWork  # noqa: E402

OUTPUTS: dict[str, Any] = {
    "text": tools.Output_Text,
    "json": tools.Output_Json,
    "content": tools.Output_Content,
}


def plain_frame(_: object, frame: traceback.FrameSummary, **__: object) -> str:
    """Python's own form underlines a part of the line, and the parser that finds it tries to open a file."""
    place = f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n'
    return place + (f"    {frame.line}\n" if frame.line else "")


traceback.StackSummary.format_frame_summary = plain_frame  # type: ignore[method-assign, assignment]


def report(error: BaseException) -> str:
    """The traceback, from the author's first frame on."""
    trace = error.__traceback__
    while trace and not trace.tb_frame.f_code.co_filename.startswith(f"{PROJECT}/"):
        trace = trace.tb_next
    return "".join(traceback.format_exception(type(error), error, trace)).replace(f'"{PROJECT}/', '"')


def well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()


try:
    plugin = Plugin(**json.loads(Path(__file__).with_name("request.json").read_bytes()))
except BaseException as error:
    # plugin:build shows only what is between these marks.
    print(
        f"<<toolcell>>{error if isinstance(error, CannotWork) else report(error)}<<toolcell>>",
        file=sys.stderr,
    )
    raise
_context.host = RealHost()
# Python's own hook looks for source files on the disk, and those denials would hide the cause.
sys.unraisablehook = lambda ignored: print(f"Exception ignored: {ignored.exc_value!r}", file=sys.stderr)


class Tools(exports.Tools):
    def describe(self) -> str:
        return plugin.description

    def call(self, name: str, arguments: str) -> tools.Output:
        try:
            kind, text = plugin.definition(name).call(json.loads(arguments))
            output: tools.Output = OUTPUTS[kind](well_formed(text))
            return output
        except InvalidArguments as error:
            raise Err(tools.Error_InvalidArguments(well_formed(str(error)))) from None
        except BaseException as error:
            print(well_formed(report(error)), end="", file=sys.stderr)
            # The message of one of these is only the key, or only the status.
            is_bare = isinstance(error, KeyError | SystemExit) or not str(error)
            raise Err(tools.Error_Failed(well_formed(repr(error) if is_bare else str(error)))) from None
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
