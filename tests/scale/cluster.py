"""A search on a cluster of real executor processes, through a classic session and through Connect.

A process holds one Spark context, and a Connect session changes it for good, so this runs in its own.
"""

import sys
from pathlib import Path

import sqlfe
from tests.scale.shop import NARROW, TASK, assert_same_values, cached_and_views
from tests.servers import QUICK_START, connect_url, serving_connect, spark_session


def check(data, on):
    with sqlfe.connect(data, spark=on, relationships=LINKS, time_columns={"events": "happened_at"}) as wh:
        features = sqlfe.discover(wh, **TASK, stages=NARROW, holdout=0)
        found = features.to_spark(wh).toArrow()
    assert len(features) > 0
    assert_same_values(features, features.transform(sqlfe.connect(data)), found)
    return features


LINKS = [
    sqlfe.Relationship("customers", child, "customer_id", "customer_id") for child in ("labels", "events")
]


def main(data, folder):
    settings = {
        **QUICK_START,
        **serving_connect(),
        "spark.executor.memory": "1g",
        "spark.executor.extraJavaOptions": QUICK_START["spark.driver.extraJavaOptions"],
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
    }
    with spark_session(folder, "local-cluster[2,1,1024]", **settings) as session:
        classic = check(data, session)
        assert cached_and_views(session) == (0, set())
        assert session.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3
        assert check(data, connect_url(session)).formulas == classic.formulas
        assert session._jsparkSession.sharedState().cacheManager().isEmpty()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
