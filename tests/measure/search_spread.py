"""How far tuned scores vary between Coat's splits, with and without starting from the tuned backbone.

Takes an output folder, and resumes there.
"""

import sys
from pathlib import Path

from mnar.bench import run

TABLES = {
    "binary": (
        "ndcg@5",
        "{ biases = false, dim = 64 }",
        ["naive", "ips", "dr-jl", "mrdr", "cvib", "damf", "invpref", "dirl", "mf-offset"],
    ),
    "rating": (
        "mse",
        "{ dim = [5, 10, 20, 30, 40] }",
        ["naive", "hei", "snips-ui", "dr-ui", "cvib", "rdc", "snips-nb"],
    ),
}

if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.mkdir(exist_ok=True)
    studies = [
        f'[[study]]\nname = "{protocol}-{when}"\nprotocols = "{protocol}"\nmethods = {methods}\nspace = {space}\n'
        f"from_backbone = {setting}\nsplits = 5\n"
        for protocol, (_, space, methods) in TABLES.items()
        for when, setting in (("before", "false"), ("after", "true"))
    ]
    (out / "suite.toml").write_text("".join(studies))
    results = run(out / "suite.toml", out=out).query("subset == 'all'")
    for protocol, (metric, _, methods) in TABLES.items():
        rows = results[(results.protocol == protocol) & (results.metric == metric) & results.method.isin(methods)]
        by_split = rows.groupby(["method", "study", "split"]).value.mean()
        table = by_split.groupby(["method", "study"]).agg(["std", "mean"]).unstack()
        print(f"\n{metric}\n{table.round(4)}\nMean over methods:\n{table.mean().round(4)}")
