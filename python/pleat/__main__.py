"""The `pleat` command that is inside the package."""

import os
import sys

from ._command import program


def main() -> None:
    os.execv(program(), ["pleat", *sys.argv[1:]])


if __name__ == "__main__":
    main()
