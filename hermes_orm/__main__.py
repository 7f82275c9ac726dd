"""Where the command starts, also for ``python -m hermes_orm``."""

import gc
import sys


def run() -> None:
    try:
        from .cli import main

        main(prog_name="hermes-orm")
    except KeyboardInterrupt:  # It came before click was there to catch it.
        sys.exit("Aborted!")
    finally:
        # As Python exits, it searches all objects for cycles several times, which takes a fifth of a short command.
        # The command has closed its files by now, so nothing depends on that.
        gc.freeze()


if __name__ == "__main__":
    run()
