"""Start the `aqua-kit` command. Scanning the libraries for garbage would take a third of a short one's time."""

import atexit
import gc


def launch() -> None:
    gc.disable()
    from aqua_kit.cli import main

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    main()
