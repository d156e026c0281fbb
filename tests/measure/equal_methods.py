"""False alarms and power under the defaults, with real searches: `python tests/measure/equal_methods.py OUT`.

Each table has one method and five copies of it, which differ only in searched parameters that nothing reads.
The first copy of MF has no such parameter. Like any method, each copy of MF starts from the search of MF itself.
For the power, the copies of MF then get a planted gain. It resumes in OUT.
"""

import sys
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from copies import false_alarms, pairs_among, write_copies

from mnar.bench import run
from mnar.reports.statistics.differences import SIGNIFICANCE_LEVEL

COPIES, SETS_OF_BIAS, NUDGES = 5, 3, (0.002, 0.01, 0.03, 0.1)


def study(name, baseline, copies, more=""):
    return (
        f'[[study]]\nname = "{name}"\ndatasets = ["coat", "cm100k", "simulated"]\nbaseline = "{baseline}"\n'
        f"methods = {copies}\nkeep_methods = true\n{more}\n"
    )


def power(out, results, copies):
    """Against plain MF: before correction, and after that of a table in which no other row differs."""
    pairs = pairs_among(out, ["naive", *copies])
    pairs = pairs[pairs.study.str.startswith("nudged") & (pairs.other_method == "naive")]
    found = pairs.assign(found=pairs.p < SIGNIFICANCE_LEVEL, marked=pairs.p < SIGNIFICANCE_LEVEL / COPIES)
    found = found.groupby(["protocol", "dataset", "study"])[["found", "marked"]].sum()
    ranks = results.metric == results.protocol.map({"binary": "ndcg@5", "rating": "mse"})
    rows = results[ranks & (results.subset == "unseen") & results.method.isin(copies)]
    means = rows.pivot_table("value", ["protocol", "dataset"], "study")
    gains = means.filter(like="nudged").sub(means["mf"], axis=0).abs().stack()
    return pd.concat([gains.rename("planted gain").round(4), found], axis=1).fillna(0)


if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.mkdir(exist_ok=True)
    of_mf = write_copies(out / "of_mf.py", "Naive", range(COPIES))
    of_bias = write_copies(out / "of_bias.py", "Bias", range(1, 1 + COPIES * SETS_OF_BIAS))
    studies = [study("mf", "naive", of_mf)]
    studies += [study(f"bias-{at}", "bias", of_bias[at::SETS_OF_BIAS]) for at in range(SETS_OF_BIAS)]
    studies += [study(f"nudged-{each}", "naive", of_mf, f"sweep.nudge = {each}") for each in NUDGES]
    (out / "suite.toml").write_text("".join(studies))
    results = run(out / "suite.toml", plugins=[out / "of_mf.py", out / "of_bias.py"], out=out)

    for rows, prefix in ((["naive", *of_mf], "mf"), (["bias", *of_bias], "bias")):
        pairs = pairs_among(out, rows)
        tables = false_alarms(pairs[pairs.study.str.startswith(prefix)])
        print(tables, f"In {len(tables)} tables: {tables.sum().to_dict()}", sep="\n")
    print(f"Of {COPIES} copies each:", power(out, results, of_mf), sep="\n")
