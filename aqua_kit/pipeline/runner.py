"""Run a stage's notebook with papermill, and store a copy whose bytes depend on the results alone."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from aqua_kit.errors import AquaError, SettingsError, some, suggest
from aqua_kit.pipeline.graph import STAGES, executed_notebook, notebook
from aqua_kit.pipeline.package import follow_package
from aqua_kit.pipeline.study import Study
from aqua_kit.storage import write_text

_MENDABLE = {error.__name__ for family in (AquaError, OSError) for error in (family, *family.__subclasses__())}


def run_stage(study: Study, stage: str) -> None:
    if stage not in STAGES:
        raise SettingsError(f"There is no stage {stage}.{suggest(stage, STAGES)} The stages are {some(STAGES)}.")
    _ = study.params  # a bad key is named before any kernel starts
    follow_package(study.folder)
    with study.locked("run"), tempfile.TemporaryDirectory() as sockets:

        class OwnKernel(AsyncKernelManager):
            """This interpreter, whatever kernels the user has registered, with no TCP port where the system allows."""

            def __init__(self, **settings: Any):
                local = {} if sys.platform == "win32" else {"transport": "ipc", "ip": str(Path(sockets) / "kernel")}
                super().__init__(**settings, **local, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))

        try:
            executed = papermill.execute_notebook(
                str(study / notebook(stage)),
                None,
                parameters={"study": "."},
                kernel_name="python3",
                kernel_manager_class=OwnKernel,
                cwd=str(study.folder),
                progress_bar=False,
                stderr_file=sys.stderr,
                start_timeout=300,
                # The kernel would log the interrupt that precedes every shutdown as an error.
                extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in _MENDABLE:
                raise AquaError(error.evalue) from None
            raise
        except DeadKernelError:
            raise AquaError(
                f"The {stage} stage's kernel died, perhaps for lack of memory. Repeat the command to resume."
            ) from None
        write_text(study / executed_notebook(stage), nbformat.writes(_stable(executed)) + "\n")
    if stage == "report":
        from aqua_kit.pipeline.looks import statement

        # The count stays out of the notebook, whose bytes must not depend on what else has been run.
        print(*statement(study), sep="\n")


def _stable(executed: Any) -> Any:
    """Without timings, random ids, progress bars or the interpreter's version."""
    executed.metadata = {"kernelspec": executed.metadata.kernelspec, "language_info": {"name": "python"}}
    for number, cell in enumerate(executed.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return executed
