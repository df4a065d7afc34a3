"""The flag of every command that may need a study's plug-ins."""

from typing import Annotated

import typer

Trust = Annotated[
    bool, typer.Option("--trust", help="Run the Python in the study's plugins/ folder. Pass it only if you trust that.")
]
