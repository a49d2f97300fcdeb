"""`python -m nbgraph`."""

import sys

from nbgraph.cli import main

if __name__ == "__main__":
    sys.exit(main())
