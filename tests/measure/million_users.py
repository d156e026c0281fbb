"""`bench recommend` for a million users and 10,000 items, on made-up rows: its time and its peak memory."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from large_inputs import ONE_FIT, RANDOM, rows

SUITE = '[[study]]\nname = "wide"\nprotocols = ["binary"]\nspace = { dim = 64, biases = true, max_steps = 50 }'


def bench(words):
    """Its seconds and its peak in GB."""
    started = time.perf_counter()
    command = [sys.executable, "-c", "from mnar.bench.cli import main; main()", *words.split()]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["BENCH_CACHE_DIR"] = folder
        log = rows(1_000_000, 10_000, 3_000_000)
        log.assign(user=log.index % 1_000_000).to_parquet("log.parquet")
        rows(2_000, 10_000, 40_000, skew=1).to_parquet("random.parquet")
        del log
        for role, count in (("user", 1_000_000), ("item", 10_000)):  # over 128 features each, the most that blend keeps
            table = pd.DataFrame({f"tag{number}": RANDOM.integers(44, size=count) for number in range(3)})
            table = table.add_suffix("_id").assign(**{role: np.arange(count)})
            table.to_parquet(f"{role}s.parquet")
        Path("wide.toml").write_text(SUITE)
        files = "--train log.parquet --test random.parquet --user-features users.parquet --item-features items.parquet"
        bench(f"run --suite wide.toml {files} --methods naive,blend {ONE_FIT}")
        for method, file in (("naive", "top.csv"), ("blend", "top.parquet")):
            bench(f"fit {method} --save model")
            seconds, peak = bench(f"recommend model --to {file}")
            size = Path("model").stat().st_size / 2**30
            print(f"{method}, to {file}: {seconds:.0f} s and {peak:.2f} GB, from a model of {size:.2f} GB")
