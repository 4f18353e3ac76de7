"""Reruns a command whenever one of its op definitions, target definitions or templates changes."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from generator.cli.flags import flag
from generator.cli.options import DefinitionOptions
from generator.frontend.registry import get_file_stamps
from generator.support.paths import OPDEFS, TEMPLATES

_POLL_SECONDS = 0.1


class WatchOptions(DefinitionOptions):
    watch: bool = flag("rerun whenever a definition or template changes")
    target: list[str] | None  # each subclass declares the flag


def watch_files(options: WatchOptions, run: Callable[[], int]) -> NoReturn:
    def read_stamps() -> object:
        target_files = [Path(name) for name in options.target or ()]
        return get_file_stamps([OPDEFS, *options.opdefs], [TEMPLATES, *filter(None, [options.templates])], target_files)

    while True:
        stamps = read_stamps()  # before the run, so that a change during it is not missed
        run()
        sys.stdout.flush()
        print("Watching for changes. Ctrl-C stops.", file=sys.stderr, flush=True)
        while read_stamps() == stamps:
            time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)  # an editor may save in several steps
