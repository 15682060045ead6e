"""Compiling, memory and time budgets: `python -m benchmarks.resources COMMAND ...`.

    compile          the first search after an install, against the next
    memory TASK      peak memory of the default search, and of 1,000 and 10,000 formulas
    budget TASK      how long searches with a time budget really take
    overhead TASK    how busy the cores are, and how long Python itself runs, by py-spy
    flat FOLDER      write two tasks of one wide table, on which multi_table times the scorer alone

A TASK folder holds Parquet tables and a task.json that names `root`, `target` and `cutoff`.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sqlfe
from benchmarks import shapes

BUDGETS = (1, 2, 4, 8)
SAMPLES_A_SECOND = 100


def search(folder: Path, candidates: int | None = None, **settings: object) -> dict:
    spec = json.loads((folder / "task.json").read_text())
    if candidates:
        settings |= {"stages": [sqlfe.Aggregates(candidates)], "max_features": None, "holdout": 0}
    discover, wh = sqlfe.discover, sqlfe.connect(folder)
    start = time.perf_counter()
    features = discover(wh, table=spec["root"], target=spec["target"], cutoff=spec["cutoff"], **settings)
    seconds, searching = time.perf_counter() - start, _peak_mb()
    output = features.transform(wh).nbytes >> 20
    found = {"features": len(features), "stopped_early": features.findings.stopped_early}
    return found | {
        "seconds": round(seconds, 2),
        "search_mb": searching,
        "all_mb": _peak_mb(),
        "output_mb": output,
    }


def in_new_process(folder: Path, candidates: int | None = None) -> dict:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(search, (folder, candidates))


def overhead(folder: Path) -> dict:
    """Python's own work is what holds the interpreter's lock: the engine and the kernels let go of it."""
    search(folder)
    with tempfile.NamedTemporaryFile("r") as stacks:
        options = ["--gil", "--nonblocking", "--format", "raw", "--rate", str(SAMPLES_A_SECOND)]
        command = ["py-spy", "record", *options, "--output", stacks.name, "--pid", str(os.getpid())]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
            spy.stdout.readline()
            wall, cpu = time.perf_counter(), time.process_time()
            search(folder)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            spy.send_signal(signal.SIGINT)
            report = spy.communicate()[0].decode()
    # A stack that changed while it was read counts as an error, and was Python's work too.
    python = sum(map(int, re.findall(r"(?:Samples|Errors): (\d+)", report))) / SAMPLES_A_SECOND
    return {
        "seconds": round(wall, 1),
        "cores_busy": round(cpu / wall, 2),
        "python_share": round(python / wall, 3),
    }


def write_flat(folder: Path, rows: int, columns: int, task: str) -> None:
    """A tenth of the columns tell something about the target."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(columns, rows))
    score = x[: max(1, columns // 10)].sum(axis=0) + rng.normal(size=rows)
    table = {f"x{number}": column for number, column in enumerate(x)} | {"row_id": np.arange(rows)}
    table |= {"y": score if task == "regression" else (score > 0).astype(int)}
    table |= {"split": np.where(np.arange(rows) < 1000, "test", "train")}
    spec = {"root": "data", "key": ["row_id"], "target": "y", "task": task, "cutoff": None, "split": "split"}
    spec |= {"relationships": [], "time_columns": {}, "metric": "mae" if task == "regression" else "auc"}
    folder.mkdir(parents=True)
    pq.write_table(pa.table(table), folder / "data.parquet")
    (folder / "task.json").write_text(json.dumps(spec))


def _peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["compile", "memory", "budget", "overhead", "flat"])
    parser.add_argument("folder", type=Path, nargs="?")
    args = parser.parse_args()
    if args.command == "compile":
        with tempfile.TemporaryDirectory() as work:
            os.environ["NUMBA_CACHE_DIR"] = work
            task = shapes.write(shapes.Shape(), 20_000, Path(work) / "task")
            print({run: in_new_process(task)["seconds"] for run in ("first", "next")})
    elif args.command == "memory":
        for candidates in (None, 1_000, 10_000):
            print(candidates or "default", in_new_process(args.folder, candidates), flush=True)
    elif args.command == "budget":
        search(args.folder)
        for budget in BUDGETS:
            print(budget, search(args.folder, time_budget=budget), flush=True)
    elif args.command == "overhead":
        print(overhead(args.folder))
    else:
        write_flat(args.folder / "flat_classes", 101_000, 100, "classification")
        write_flat(args.folder / "flat_numbers", 21_000, 5, "regression")


if __name__ == "__main__":
    main()
