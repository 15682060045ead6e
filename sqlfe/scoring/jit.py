"""How every numba kernel is compiled: on first use, free of the GIL, and kept on disk."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model spares each division a test for zero. Every wrapper left out saves compile time.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Inside a kernel, makes a constant a plain integer: passed bare, it would get its own copy of the callee.
integer = cast(Callable[[Any], int], np.int64)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls.

    The machine code is cached beside the source or, if that folder is read-only, in the user's cache folder.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither folder is writable, so each process compiles for itself.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call and that allocates no array.

    It is cached as part of its callers, and skips the reference counting that would dominate a small loop.
    """
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def read_only(array: Any, dtype: Any) -> np.ndarray:
    """A contiguous, read-only view: numba would compile a kernel anew for each other kind of array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


class _CompilationNotice(event.Listener):
    """Explains the pause, the first time one of our kernels is missing from the cache."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("sqlfe."):
            self.given = True
            logging.getLogger("sqlfe").warning("Compiling sqlfe's kernels; this happens once per install.")

    def on_end(self, compilation: Any) -> None:
        """The listener interface requires it; there is nothing to add."""


event.register("numba:compile", _CompilationNotice())
