"""Reports the progress of a long operation on standard error: as a bar on a terminal, and as occasional log lines."""

import sys
from contextlib import AbstractContextManager
from io import StringIO
from threading import RLock

_LOG_INTERVAL_SECONDS = 15.0


class _LogStream(StringIO):
    def write(self, text: str) -> int:
        """Prints each redraw of the bar as a separate line, and discards the writes that erase it."""
        return sys.stderr.write(f"{text.strip()}\n") if text.strip() else 0


class Progress(AbstractContextManager["Progress"]):
    def __init__(self, description: str, total: int, quiet: bool = False) -> None:
        from tqdm import tqdm

        # Callers fork, so the bar gets no monitor thread, and no multiprocessing lock with its tracker process.
        bar_type = type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": RLock()})
        log = {"file": _LogStream(), "ncols": 0, "delay": _LOG_INTERVAL_SECONDS, "mininterval": _LOG_INTERVAL_SECONDS}
        options = {} if sys.stderr.isatty() else log
        self._bar = bar_type(desc=description, total=total, disable=quiet, leave=False, miniters=1, **options)

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, completed_item: str) -> None:
        self._bar.set_postfix_str(completed_item, refresh=False)
        self._bar.update()
