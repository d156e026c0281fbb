"""What a fit of each method costs, as a multiple of MF's: `python tests/measure/method_costs.py OUT [DATASET]`.

The dataset is kuairand-large by default. Each method has its default parameters, and is fitted three times with early
stopping. A fit costs more if its steps do, or if it takes more of them, so both are shown.
"""

import sys
from pathlib import Path

import pandas as pd

from mnar.bench import run
from mnar.bench.store.reading import open_results


def costs_of(cell):
    """Return the mean seconds of a cell's fits, and the seconds of a step if it takes any."""
    fits = [fit for split in cell.splits for fit in (*split.trials, *split.finals)]
    steps = sum(fit.terms["validation"][-1][0] for fit in cell.finals if "validation" in fit.terms)
    per_step = sum(fit.seconds for fit in cell.finals) / steps if steps else None
    return {"method": cell.method, "seconds": sum(fit.seconds for fit in fits) / len(fits), "per step": per_step}


if __name__ == "__main__":
    out, dataset = Path(sys.argv[1]), (*sys.argv[2:], "kuairand-large")[0]
    run(datasets=dataset, protocol="binary", trials=1, splits=1, seeds=2, out=out)
    with open_results(out) as results:
        costs = pd.DataFrame(map(costs_of, results.tables[0].cells)).set_index("method")
    multiples = (costs / costs.loc["naive"]).set_axis(["a fit, in fits of MF", "a step, in steps of MF"], axis=1)
    print(multiples.assign(seconds=costs.seconds).sort_values("seconds", ascending=False).round(2).to_string())
