"""How often a verdict is luck, how often a real gain is found, and how often an overall gain's interval holds.

All scores are simulated.
"""

import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from simulated_scores import ACROSS_DATASETS, DESIGNS, false_alarms, overall_coverage, power

for name, designs in ACROSS_DATASETS.items():
    print(f"{name}: the interval holds the overall gain in {overall_coverage(designs, 1000):.1%}", flush=True)
for name, design in DESIGNS.items():
    rates = false_alarms(design, 2000) | power(design, 1000)
    rates["found better, without borrowing"] = power(replace(design, reuse=False), 1000)["found better"]
    print(name, *(f"  {question}: {rate:.1%}" for question, rate in rates.items()), sep="\n", flush=True)
