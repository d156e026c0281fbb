"""How often a weighted table's 95% interval holds the true difference. All rows are simulated."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from simulated_weights import WEIGHTS, misses

print("Each entry is the share of tables that show an interval, and the share of those that hold the truth.")
for weights in WEIGHTS:
    found = [misses(weights, rows, share, lean, 2000) for rows, share in ((750, 0.2), (5000, 0.8)) for lean in (0, 1)]
    entries = [
        f"{shown.mean():.1%}, {1 - missed[shown].mean():.0%}" if shown.any() else "none" for missed, shown in found
    ]
    print(weights, *entries, sep=" | ", flush=True)
