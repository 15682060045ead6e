"""Which test holds which threshold of the search, and a way to check that it does.

`pytest --switch-off` runs each test that `needs` something once for each such thing, with that set to the
value that switches it off. The run passes if every one of them fails.
"""

import sys

import pytest

NEEDED = set()


def needs(module, **off):
    """Marks a test that fails if any of these names of `module` has the value given here."""
    NEEDED.update((module.__name__, name) for name in off)
    return pytest.mark.needs(*((module, name, value) for name, value in off.items()))


def switch(monkeypatch, module, name, value):
    """Also in the modules of the search that import it."""
    held = getattr(module, name)
    others = [] if name.startswith("_") else [m for n, m in sys.modules.items() if "sqlfe.search" in n]
    for each in (module, *others):
        if getattr(each, name, None) is held:
            monkeypatch.setattr(each, name, value)


def pytest_addoption(parser):
    parser.addoption("--switch-off", action="store_true", help="expect each test to fail without its needs")


def pytest_generate_tests(metafunc):
    switches = [each for mark in metafunc.definition.iter_markers("needs") for each in mark.args]
    if switches and metafunc.config.getoption("switch_off"):
        failing = pytest.mark.xfail(strict=True)
        cases = [pytest.param(each, id=each[1], marks=failing) for each in switches]
        metafunc.parametrize("switched_off", cases)


def pytest_collection_modifyitems(config, items):
    if config.getoption("switch_off"):
        items[:] = [item for item in items if item.get_closest_marker("needs")]


@pytest.fixture(autouse=True)
def switched_off():
    """What `--switch-off` replaces with a module, a name and a value."""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """This comes after the fixtures, and so overrides a limit that one of them has scaled down."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        if off := item.funcargs.get("switched_off"):
            switch(monkeypatch, *off)
        return (yield)
