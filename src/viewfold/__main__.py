"""``python -m viewfold``."""

import sys

from viewfold.cli import start

if __name__ == "__main__":
    sys.exit(start())
