"""A Ctrl-C that cannot get lost.

Code that is not ours can swallow a `KeyboardInterrupt`, or turn it into another error.
"""

import _thread
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_REPEAT_SECONDS = 0.1


@contextmanager
def insistent_ctrl_c() -> Iterator[None]:
    """For a whole process: repeat Ctrl-C until the block ends, and ignore it from then on."""
    # A shell makes its background jobs deaf to it, and they stay so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _first)
    try:
        yield
    except Exception:
        if signal.getsignal(signal.SIGINT) is _again:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, _ignore)


def _first(number: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGINT, _again)
    sys.unraisablehook = _report_unraisable
    # Not `threading`, whose locks the interrupted code may hold.
    _thread.start_new_thread(_repeat, (_thread.get_ident(),))
    _interrupt(frame)


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """A finalizer swallows Ctrl-C too, and Python would print its traceback."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)


def _repeat(main_thread: int) -> None:
    while True:
        time.sleep(_REPEAT_SECONDS)
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            # A signal to this thread would not wake the main one from a read or a sleep.
            signal.pthread_kill(main_thread, signal.SIGINT)


def _again(number: int, frame: FrameType | None) -> None:
    """While an exception unwinds, the tidying up is left to finish."""
    if sys.exception() is None:
        _interrupt(frame)


def _interrupt(frame: FrameType | None) -> None:
    if not _is_loading_an_extension(frame):
        raise KeyboardInterrupt


def _is_loading_an_extension(frame: FrameType | None) -> bool:
    """DuckDB's aborts the process if an exception meets it there."""
    while frame and not frame.f_code.co_qualname.startswith("ExtensionFileLoader."):
        frame = frame.f_back
    return frame is not None


def _ignore(*_: object) -> None:
    """Unlike SIG_IGN, this says nothing of a signal that was already on its way."""
