"""The verdicts on simulated surveys, half of them sabotaged, against the truth.

python -m benchmarks.verdicts [FIRST_SEED [COUNT]]
"""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.checks.gallery import case
from tilemosaic.errors import InputError


def main(first=0, count=54):
    tally = Counter()
    with TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            each = case(seed, Path(folder))
            try:
                outcome = each.checked()
            except InputError:
                truth, verdict, failed = "none", "refused", []
            else:
                truth, verdict = (
                    "right" if each.error(outcome.poses) < 1 else "wrong",
                    outcome.verdict,
                )
                failed = [check.name for check in outcome.checks if check.result == "failed"]
            tally[truth, verdict] += 1
            print(f"{seed:4} {each.name:50} {truth:6} {verdict:10} {', '.join(failed)}", flush=True)
    for (truth, verdict), number in sorted(tally.items()):
        print(f"{truth} mosaic, {verdict}: {number}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
