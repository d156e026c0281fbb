"""How often the tests raise a false alarm, and find a real difference. All scores are simulated."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from simulated_scores import DESIGNS, false_alarms, power

for name, design in DESIGNS.items():
    rates = false_alarms(design, 2000) | power(design, 1000)
    print(name, ", ".join(f"{question} {rate:.1%}" for question, rate in rates.items()), sep=": ", flush=True)
