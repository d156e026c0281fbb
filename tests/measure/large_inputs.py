"""Three costs of large inputs, each beside its reference: whole commands with one worker, on made-up rows."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

RANDOM = np.random.default_rng(0)
ONE_FIT = "--trials 1 --seeds 1 --splits 1 --jobs 1"


def seconds(flags):
    """With an empty cache and store."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", "from mnar.bench.cli import main; main()", "run", "--out", folder]
        started, settings = time.perf_counter(), os.environ | {"BENCH_CACHE_DIR": folder}
        subprocess.run([*command, *flags.split()], env=settings, check=True, capture_output=True)
        return time.perf_counter() - started


def compare(what, reference, other):
    first, second = seconds(reference), seconds(other)
    print(f"{what}: {second:.1f} s against {first:.1f} s, {second / first:.2f} times", flush=True)


def rows(n_users, n_items, count, skew=2):
    items = (n_items * RANDOM.random(count) ** skew).astype(int)
    users, ratings = RANDOM.integers(n_users, size=count), RANDOM.integers(1, 6, count)
    return pd.DataFrame({"user": users, "item": items, "rating": ratings})


def text():
    log = rows(200_000, 20_000, 5_000_000)
    log.to_csv("log.csv", index=False)
    log.to_parquet("log.parquet")
    rows(5_000, 20_000, 50_000, skew=1).to_csv("random.csv", index=False)
    flags = "--test random.csv --methods bias --protocol binary --dry-run --train"
    compare("A dry run on five million rows, CSV against Parquet", f"{flags} log.parquet", f"{flags} log.csv")


def cutoff():
    rows(1_000, 3_000, 100_000).to_parquet("log.parquet")
    rows(1_000, 3_000, 3_000_000, skew=1).to_parquet("random.parquet")
    flags = f"--train log.parquet --test random.parquet --methods bias --protocol binary {ONE_FIT} --metrics"
    compare("1,000 test lists of 1,900 items, NDCG@1000 against NDCG@5", f"{flags} ndcg@5", f"{flags} ndcg@1000")


def catalogue():
    for name, times in (("small", 1), ("large", 10)):
        rows(10_000 * times, 5_000 * times, 200_000 * times)[["user", "item"]].to_parquet(f"{name}.parquet")
    flags = f"--methods popularity {ONE_FIT} --train"
    compare(
        "100,000 users and 50,000 items against a tenth of both", f"{flags} small.parquet", f"{flags} large.parquet"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as own_folder:
        os.chdir(own_folder)
        for measure in (text, cutoff, catalogue):
            if measure.__name__ in sys.argv or len(sys.argv) == 1:
                measure()
