"""What the recent baselines cost: `python tests/measure/recent_costs.py RECENT_OUT OUT`.

Time is that of all fits in RECENT_OUT, a run of recent-papers. Memory is measured here, on kuairand-subset.
"""

import sys
from collections import Counter
from pathlib import Path

from mnar.bench import run
from mnar.bench.results.reading import results_in
from mnar.bench.store.opening import reading
from mnar.bench.store.records import CellRecord
from mnar.studies.components import LATER_METHODS

LARGEST = {"dce-dr": ", experts = 20", "akbdr": ", kernels = 10"}

if __name__ == "__main__":
    recent, out = map(Path, sys.argv[1:])
    out.mkdir(exist_ok=True)
    peaks = {}
    for name in ("dr-jl", *LATER_METHODS[1:]):
        suite = out / "suite.toml"
        suite.write_text(
            '[[study]]\nname = "memory"\ndatasets = "kuairand-subset"\nspace = { dim = 64, biases = true }\n'
            f'variants.largest-{name} = {{ method = "{name}"{LARGEST.get(name, "")} }}\n'
        )
        run(suite, trials=1, seeds=1, jobs=1, out=out)  # a fresh worker for each
        with reading(out) as store:
            (cell,) = (cell for cell in store.all(CellRecord) if cell.implements == name)
            peaks[name] = store.fit(cell.outcomes[0].finals[0]).peak_mb

    seconds = Counter()
    for cell in results_in(recent).tables[0].cells:
        seconds[cell.method] = sum(fit.seconds for split in cell.splits for fit in (*split.trials, *split.finals))
    for name, peak in peaks.items():
        print(f"{name}: {seconds[name] / seconds['dr-jl']:.1f} times dr-jl on Coat; {peak:,.0f} MB on kuairand-subset")
