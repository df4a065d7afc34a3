"""Execute a stage's notebook with papermill, into a copy whose bytes depend on the results alone."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from aqua_kit.errors import AquaError, PluginError
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import notebook

_MENDABLE = {error.__name__ for family in (AquaError, OSError) for error in (family, *family.__subclasses__())}
_FIRST_LINE = "import atexit, gc; gc.set_threshold(5_000, 20, 100); atexit.register(gc.freeze)"
"""Scanning the libraries' objects for garbage, as they load and again on exit, would take seconds of each stage."""


def execute(study: at.StudyFolder, stage: str) -> str:
    """The text of the executed notebook."""
    with tempfile.TemporaryDirectory() as sockets:

        class OwnKernel(AsyncKernelManager):
            """This interpreter, whatever kernels the user has registered, with no TCP port where the system allows."""

            def __init__(self, **settings: Any):
                local = {} if sys.platform == "win32" else {"transport": "ipc", "ip": str(Path(sockets) / "kernel")}
                super().__init__(**settings, **local, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))

            async def start_kernel(self, **settings: Any) -> None:  # type: ignore[override]
                await super().start_kernel(**settings, env=os.environ | {at.KEEP_JOURNAL: "1"})

        try:
            executed = papermill.execute_notebook(
                str(study / notebook(stage)),
                None,
                parameters={"folder": "."},
                kernel_name="python3",
                kernel_manager_class=OwnKernel,
                cwd=str(study.folder),
                progress_bar=False,
                stderr_file=sys.stderr,
                start_timeout=300,
                # The kernel would log the interrupt that precedes every shutdown as an error.
                extra_arguments=["--IPKernelApp.log_level=CRITICAL", f"--IPKernelApp.exec_lines={_FIRST_LINE}"],
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in _MENDABLE:
                raise (PluginError if error.ename == PluginError.__name__ else AquaError)(error.evalue) from None
            raise
        except RuntimeError as error:
            # While it starts, a kernel's death has no class of its own.
            if not isinstance(error, DeadKernelError) and "Kernel died" not in str(error):
                raise
            raise AquaError(
                f"The {stage} stage's kernel died, perhaps for lack of memory. Repeat the command to resume."
            ) from None
    return nbformat.writes(_stable(executed)) + "\n"


def _stable(executed: Any) -> Any:
    """Without timings, random ids, progress bars or the interpreter's version."""
    executed.metadata = {"kernelspec": executed.metadata.kernelspec, "language_info": {"name": "python"}}
    for number, cell in enumerate(executed.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return executed
