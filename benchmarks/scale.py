"""Time and memory of a default run as the data grows or turns awkward, on DuckDB and on Spark.

    python -m benchmarks.scale FOLDER 1M 10M 100M --memory-limit 2GB
    python -m benchmarks.scale FOLDER 10M --score --sample-rows 80000
    python -m benchmarks.scale FOLDER 2M 10M --spark 'local-cluster[2,1,1024]'

Data is written under FOLDER once. Each case runs in a process of its own and prints a line of JSON.
"""

import argparse
import json
import os
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

import sqlfe
from benchmarks import scale_data


class Meter(dict):
    """The figures of one case."""

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self[step] = {
            "seconds": round(time.perf_counter() - wall, 1),
            "cpu_seconds": round(time.process_time() - cpu, 1),
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
            "load": round(os.getloadavg()[0], 1),
        }

    def count_traffic(self, engine: Any) -> None:
        """Count the queries that Spark runs, and the bytes of Arrow data that they send to this process."""
        fetch, store = engine.fetch, engine.store
        sizes: list[int] = []

        def fetched(query: Any) -> Any:
            rows = fetch(query)
            sizes.append(rows.nbytes)
            return rows

        def stored(rows: Any, **options: Any) -> Any:
            sizes.append(0)
            return store(rows, **options)

        engine.fetch, engine.store, self.sizes = fetched, stored, sizes


def score(features: sqlfe.FeatureSet, learned: pa.Table, folder: Path) -> float:
    """The AUC, on 100,000 customers of another warehouse, of one LightGBM fitted on all `learned` rows."""
    from lightgbm import LGBMClassifier
    from sklearn.metrics import roc_auc_score

    def frame(rows: pa.Table) -> Any:
        return rows.select(features.names).to_pandas(strings_to_categorical=True)

    other = scale_data.write(scale_data.UNSEEN, folder / "unseen")
    unseen = features.transform(sqlfe.connect(other))
    model = LGBMClassifier(n_estimators=150, learning_rate=0.05, num_leaves=15, n_jobs=1, verbose=-1)
    model.fit(frame(learned), learned["churned"].to_numpy())
    return round(roc_auc_score(unseen["churned"].to_numpy(), model.predict_proba(frame(unseen))[:, 1]), 4)


def run(case: str, options: argparse.Namespace) -> Meter:
    meter = Meter(case=case)
    with meter.timing("connect"):
        wh = sqlfe.connect(options.folder / case, memory_limit=options.memory_limit, spark=options.spark)
        meter["links"] = len(wh.schema.relationships)
    with wh, TemporaryDirectory() as out:
        if options.spark:
            meter.count_traffic(wh.engine)
        with meter.timing("discover"):
            task = {"table": "labels", "target": "churned", "cutoff": "as_of"}
            if options.operators:
                task |= {"stages": [sqlfe.Aggregates(12, options.operators)], "max_features": None}
            features = sqlfe.discover(wh, **task, sample_rows=options.sample_rows, seed=options.seed)
        found = features.findings
        meter |= {"features": len(features), "learned_from": found.rows, "notes": found.notes}
        meter["holdout_auc"] = found.holdout and found.holdout.with_features
        features.save(options.folder / f"{case}.json", overwrite=True)
        with meter.timing("transform"):
            if options.spark:
                features.to_spark(wh).write.parquet(f"{out}/features")
            elif options.parquet:
                features.to_parquet(wh, Path(out) / "features.parquet")
            else:
                meter["result_mb"] = (result := features.transform(wh)).nbytes >> 20
    if options.score:
        meter["auc"] = score(features, result, options.folder)
    if options.spark:
        meter |= {"queries": len(meter.sizes), "mb_to_driver": round(sum(meter.sizes) / 2**20, 1)}
    return meter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+", choices=list(scale_data.CASES))
    parser.add_argument("--memory-limit")
    parser.add_argument("--sample-rows", type=int)
    parser.add_argument("--operators", nargs="+", help="search only a dozen aggregates of these kinds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--score", action="store_true", help="measure the AUC on unseen customers")
    parser.add_argument("--parquet", action="store_true", help="write the result, rather than hold it")
    parser.add_argument("--spark", metavar="MASTER")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for case in options.cases:
            fresh.submit(scale_data.write, scale_data.CASES[case], options.folder / case).result()
            print(json.dumps(fresh.submit(run, case, options).result()), flush=True)


if __name__ == "__main__":
    main()
