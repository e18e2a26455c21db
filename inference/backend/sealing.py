"""Machine code that rounds alike whether it was just compiled or read from the disk cache.

Numba copies each helper into its caller and optimises it again, which can reorder a sum. The
copy is a weak symbol, so the process that compiled the helper calls the original, and one that
reads the cache calls the copy. A leapfrog path magnifies that last bit into different draws.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _SealedLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # Mangled names only: Numba finds its own reference counting by name.
            if function.linkage == Linkage.linkonce_odr and function.name.startswith("_Z"):
                function.linkage = Linkage.private
                # LLVM may change how a private function takes its arguments, and the loader keeps
                # one table of names for the whole process. Nobody else may find this copy there.
                function.name = f"sealed.{function.name}"
        super()._optimize_final_module()


class Sealed(Compiler):
    """A `pipeline_class` under which a function calls only its own copies of its helpers."""

    def define_pipelines(self) -> Any:
        self.state.library = _SealedLibrary(self.state.targetctx.codegen(), "sealed")
        self.state.library.enable_object_caching()
        return super().define_pipelines()
