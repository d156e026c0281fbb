"""How often a weighted table's 95% interval holds the true difference. All rows are simulated."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from simulated_weights import WEIGHTS, misses

from mnar.reports.results import FEWEST_EFFECTIVE_ROWS

print("Each entry is the coverage, and the share of tables with too few effective rows for any interval.")
for weights in WEIGHTS:
    found = [misses(weights, rows, share, lean, 2000) for rows, share in ((750, 0.2), (5000, 0.8)) for lean in (0, 1)]
    entries = [f"{1 - missed.mean():.0%}, {(worth < FEWEST_EFFECTIVE_ROWS).mean():.0%}" for missed, worth in found]
    print(weights, *entries, sep=" | ", flush=True)
