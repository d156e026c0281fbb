"""What the recent baselines cost: `python tests/measure/recent_costs.py OUT`.

Time is that of ten trials and a final fit on Coat. Memory is that of each method's largest model on kuairand-subset.
"""

import sys
from pathlib import Path

from mnar.bench import run
from mnar.bench.store.opening import reading
from mnar.bench.store.reading import open_results
from mnar.bench.store.records import CellRecord

NAMES = ["dr-jl", "tdr", "dr-bias", "dr-mse", "mr", "cdr", "dr-v2", "dce-dr", "akbdr", "autodebias", "cause", "sdr"]
LARGEST = {"dce-dr": ", experts = 20", "akbdr": ", kernels = 10"}


def seconds_on_coat(out):
    run(datasets=["coat"], protocol="binary-recent", methods=NAMES, trials=10, seeds=1, splits=1, out=out)
    with open_results(out) as results:
        return {
            cell.method: sum(fit.seconds for split in cell.splits for fit in (*split.trials, *split.finals))
            for cell in results.tables[0].cells
        }


def peak_mb_on_kuairand(name, out):
    suite = out / "suite.toml"
    suite.write_text(
        '[[study]]\nname = "memory"\ndatasets = "kuairand-subset"\nspace = { dim = 64, biases = true }\n'
        f'variants.largest-{name} = {{ method = "{name}"{LARGEST.get(name, "")} }}\n'
    )
    run(suite, trials=1, seeds=1, splits=1, jobs=1, out=out / "memory")  # a fresh worker for each
    with reading(out / "memory") as store:
        (cell,) = (cell for cell in store.all(CellRecord) if cell.implements == name)
        return store.fit(cell.outcomes[0].finals[0]).peak_mb


if __name__ == "__main__":
    out = Path(sys.argv[1])
    seconds = seconds_on_coat(out / "time")
    peaks = {name: peak_mb_on_kuairand(name, out) for name in NAMES}
    for name, peak in peaks.items():
        print(f"{name}: {seconds[name] / seconds['dr-jl']:.1f} times dr-jl on Coat; {peak:,.0f} MB on kuairand-subset")
