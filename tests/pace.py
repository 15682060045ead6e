"""Which process runs which test, and when, so that the suite stays short on two cores."""

import pytest


def on_spark(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return "spark" in (*item.fixturenames, parameters.get("engine"), parameters.get("server"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process, and so its fixtures. Spark's share one, so only one JVM warms up.

    They also come first: they take longest, and meanwhile the other process compiles the kernels for both.
    """
    items.sort(key=lambda item: not on_spark(item))
    for item in items:
        item.add_marker(pytest.mark.xdist_group("spark" if on_spark(item) else item.location[0]))
