"""Where the command starts, also for ``python -m hermes_orm``."""

import gc
import sys


def run() -> None:
    try:
        from .cli import main

        main(prog_name="hermes-orm")
    except KeyboardInterrupt:  # Ctrl-C came during the imports, before click could handle it.
        sys.exit("Aborted!")
    finally:
        # At exit, Python's garbage collector scans all objects several times, which takes a fifth of a short command's
        # time. Freezing the objects skips that. It is safe, because the command has closed its files by now.
        gc.freeze()


if __name__ == "__main__":
    run()
