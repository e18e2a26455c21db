"""`python -m bayesmlp` is the `bayesmlp` command."""

import sys

from bayesmlp.cli import main

if __name__ == "__main__":
    sys.exit(main())
