"""Passes `enable` on to worker processes.

A forked worker has it anyway. A spawned one is a new program, and gets a pickled copy of its
parent's multiprocessing settings: unpickling ours enables it. That reaches dask's local workers,
and those of a fork server that is already running. LD_PRELOAD would miss the latter, and would put
us into every other program that the script starts. The settings that `enable` takes go the same
way, because such a fork server has the environment of the time when it was started.
"""

from __future__ import annotations

import multiprocessing
import multiprocessing.util
import os
import warnings
from collections.abc import Callable

from . import _library, _settings
from ._errors import Error


class _Inherited:
    def __reduce__(self) -> tuple[Callable[[dict[str, str]], _Inherited], tuple[dict[str, str]]]:
        return _enable_worker, (_settings.current(),)


def _close_in_the_call(_: object = None) -> None:
    """A pool kills its workers once they have answered, and would cut their last closes short."""
    if os.environ.get(_settings.BACKGROUND):
        _library.allow_deferring(False)


def _enable_worker(settings: dict[str, str]) -> _Inherited:
    os.environ.update(settings)
    try:
        _library.enable_unchecked()
        _close_in_the_call()
    except Error as error:
        # A pool replaces a worker that dies as it starts, for ever.
        warnings.warn(f"this worker goes on without ncgds: {error}", RuntimeWarning, stacklevel=1)
    return _Inherited()


def pass_on() -> None:
    inherited = vars(multiprocessing.current_process())["_config"]["ncgds"] = _Inherited()
    multiprocessing.util.register_after_fork(inherited, _close_in_the_call)
