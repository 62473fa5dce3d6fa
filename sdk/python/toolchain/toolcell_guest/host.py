"""The real host, behind the SDK's state, progress and logs."""

from componentize_py_types import Err
from wit_world.imports import context, error, files, state

from toolcell._context import Level

# componentize-py looks for every interface of the world at the end of the build, too late to import one.
__all__ = ["RealHost", "error", "files"]


def _refusal(refusal: object) -> Exception:
    if isinstance(refusal, state.Error_TooLarge):
        return ValueError(f"the plugin's state would pass its quota of {refusal.value} bytes")
    if isinstance(refusal, state.Error_Other):
        return OSError(refusal.value)
    return PermissionError("the host denied this call the plugin's state")


class RealHost:
    def get_state(self) -> bytes | None:
        try:
            return state.get()
        except Err as refused:
            raise _refusal(refused.value) from None

    def set_state(self, value: bytes) -> None:
        try:
            state.set(value)
        except Err as refused:
            raise _refusal(refused.value) from None

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        context.progress(done, total, message)

    def log(self, level: Level, message: str) -> None:
        context.log(context.Level[level.upper()], message)

    def reach(self) -> str:
        return context.reach()
