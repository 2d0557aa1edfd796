"""``python -m benchmarks.run ARGS`` is ``fsrs run ARGS``."""

import sys

from fsrs.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
