"""How Numba kernels are compiled, and two machine operations that Numba does not offer."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.extending import intrinsic

# A cast to the integer type that kernels mean by `int`.
int64: Any = np.int64


class _QuickCache(FunctionCache):
    """Numba's disk cache, without importing the whole compiler before it loads machine code.

    That import would be a third of a short command. Numba still does it before it compiles.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            rtsys.initialize(target_context)
            with self._guard_against_spurious_io_errors():
                return self._load_overload(sig, target_context)
            return None
        except AttributeError, TypeError:  # these internals have changed
            return super().load_overload(sig, target_context)


def kernel(function: Any, **options: Any) -> Any:
    """Compile on first use, cache on disk, and let other threads run meanwhile."""
    # Numba's cache watches only the function's own file. So the files that it may call, and the
    # numbers that it may have imported, go in its name.
    callees = (x for x in function.__globals__.values() if isinstance(x, Dispatcher))
    files = {__file__, *(callee.py_func.__code__.co_filename for callee in callees)}
    others = sorted(files - {function.__code__.co_filename})
    numbers = [x for x in function.__globals__.values() if type(x) in (int, float)]
    sources = b"".join(Path(file).read_bytes() for file in others)
    function.__qualname__ += f"_{zlib.crc32(sources + repr(numbers).encode()):x}"
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder can be written to
        compiled._cache = _QuickCache(function)
    return compiled


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile a kernel again for a memory-mapped argument."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _load_word(typing: Any, data: Any, index: Any) -> Any:
    """The eight bytes at `data[index:]`, as one integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.intp), generate


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *map(flag, (0, 3, 1))])

    return types.void(array, types.intp), generate


load_word: Any = intrinsic(_load_word)
prefetch: Any = intrinsic(_prefetch)
