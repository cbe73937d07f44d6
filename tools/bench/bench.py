"""What `tools/dev bench` runs."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).absolute().parents[2])
    from tools.bench.cli import main

    sys.exit(main())
