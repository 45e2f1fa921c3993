"""What the experiments in tests/bench share. They build on the rig of the integration tests.

An experiment is a program, tests/bench/NAME.py, that prints Markdown:

    from harness import experiment, table

    def main():
        with Lab() as lab:
            ...
        return table(["Stub", "Median"], rows)

    if __name__ == "__main__":
        experiment(main)

`scripts/bench NAME` runs it in mount and network namespaces of its own, and puts what it prints
between two lines of docs/performance.md: `<!-- bench NAME -->` and `<!-- end -->`. Experiments run
side by side, except those marked `<!-- bench NAME alone -->`, which others would disturb.
`python tests/bench/NAME.py` only prints; DOCD_BUILD_DIR names the build.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "integration"))

from .report import duration, percentile, table
from .runner import experiment, side_by_side

__all__ = ["duration", "experiment", "percentile", "side_by_side", "table"]
