"""CounterCLR's forms of head on Coat, each tuned afresh and judged on validation rows alone.

Takes an output folder, and resumes there.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import sem

from mnar.bench import run
from mnar.bench.store.opening import reading
from mnar.bench.store.reading import read_results

SUITE = """
[[study]]
name = "heads"
protocols = "rating"
methods = ["naive", "counterclr"]
variants.network = { method = "counterclr", heads = "network" }
variants.undecayed = { method = "counterclr", head_decay = 0 }
space = { dim = [5, 10, 20, 30, 40] }
splits = 10
"""

if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.mkdir(exist_ok=True)
    (out / "heads.toml").write_text(SUITE)
    run(out / "heads.toml", rules="papers", trials=30, out=out)
    with reading(out) as store:
        table = next(table for table in read_results(store, out).tables if table.study == "heads")
    errors = {
        cell.method: np.array([-np.mean([fit.score for fit in split.finals]) for split in cell.splits])
        for cell in table.cells
    }
    print("The final fits' validation MSE, and how far it lies above that of linear heads, with a standard error:")
    for method, by_split in errors.items():
        gaps = by_split - errors["counterclr"]
        print(f"{method:12} {by_split.mean():.3f}  {gaps.mean():+.3f} ± {sem(gaps):.3f}  {by_split.round(3)}")
