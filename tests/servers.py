"""Fixtures that start real engines on this machine alone, once for each test process.

A test whose engine is missing is skipped with the reason, or fails if SQLFE_REQUIRE_ENGINES=1.
"""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

# Short runs on tiny tables spend their time compiling, so ask Spark for less of it.
QUICK_START = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    " -XX:ReservedCodeCacheSize=256m",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.adaptive.enabled": "false",
}


def missing(reason):
    if os.environ.get("SQLFE_REQUIRE_ENGINES") == "1":
        pytest.fail(f"{reason}, and SQLFE_REQUIRE_ENGINES is set")
    pytest.skip(reason)


def require_module(name, engine):
    if importlib.util.find_spec(name) is None:
        missing(f"{engine} is missing: the Python package {name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def postgres_programs():
    on_path = [Path(found)] if (found := shutil.which("initdb")) else []
    found = [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return found[-1].resolve().parent if found else None


@contextmanager
def postgres_server(programs):
    """The URL of a new server that listens on a unix socket only."""
    # The server refuses to run as root.
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="sqlfe-pg-") as folder:
        if owner:
            shutil.chown(folder, **owner)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, capture_output=True, cwd=folder, **owner)

        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        # A zone with daylight saving shows up any SQL that depends on the session's.
        settings = f"-c listen_addresses='' -k {folder} -c fsync=off -c timezone=America/New_York"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", settings, "start")
        try:
            yield f"postgresql://postgres@{quote(folder, safe='')}/postgres"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@contextmanager
def spark_session(folder, master="local[2]", **settings):
    """A session whose ports are all on loopback. Its JVM ends with it."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    from sqlfe.engines.spark_session import LOCAL_SETTINGS

    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    settings = {**LOCAL_SETTINGS, "spark.sql.warehouse.dir": str(folder), **settings}
    session = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    try:
        yield session
    finally:
        gateway = SparkContext._gateway
        session.stop()
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()
        SparkContext._gateway = SparkContext._jvm = None


def serving_connect():
    """The settings with which a session also answers at its `connect_url`."""
    return {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port()),
    }


def connect_url(session):
    return f"sc://127.0.0.1:{session.conf.get('spark.connect.grpc.binding.port')}"


@contextmanager
def trino_server(home, folder):
    """The URL of a new server on loopback, with one catalogue in memory. `home` holds its lib and plugin."""
    port = free_port()
    (folder / "etc" / "catalog").mkdir(parents=True)
    (folder / "etc" / "catalog" / "memory.properties").write_text("connector.name=memory")
    (folder / "plugin").mkdir()
    (folder / "plugin" / "memory").symlink_to(home / "plugin" / "memory")
    settings = {
        "coordinator": "true",
        "node-scheduler.include-coordinator": "true",
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "discovery.uri": f"http://127.0.0.1:{port}",
        # Random formulas nest deeper than real ones, and the tables are too small to need a good plan.
        "query.max-stage-count": 1000,
        "optimizer.join-reordering-strategy": "NONE",
        "task.concurrency": 1,
        "plugin.dir": folder / "plugin",
    }
    (folder / "config.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    options = (
        "-Xmx3G -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=400m -Djdk.attach.allowAttachSelf=true"
    )
    command = ["java", *options.split(), "-Dconfig=config.properties", "-cp", f"{home}/lib/*"]
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "io.trino.server.TrinoServer"], cwd=folder, stdout=output, stderr=output
        )
    try:
        while "SERVER STARTED" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.5)
        yield f"trino://test@127.0.0.1:{port}/memory/default"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def trino_url(tmp_path_factory):
    """Trino is too heavy for every run, so it is only used where SQLFE_TRINO names its folder."""
    if not (home := os.environ.get("SQLFE_TRINO")):
        pytest.skip("Trino runs only with `make test-trino`")
    with trino_server(Path(home).resolve(), tmp_path_factory.mktemp("trino")) as url:
        yield url


@pytest.fixture(scope="session")
def trino(trino_url):
    """A connection to Trino, in a zone with daylight saving."""
    from trino.dbapi import connect

    place = {"host": "127.0.0.1", "port": urlsplit(trino_url).port, "catalog": "memory", "schema": "default"}
    with connect(**place, user="test", timezone="America/New_York") as connection:
        yield connection


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL server's URL."""
    require_module("psycopg", "PostgreSQL")
    if (programs := postgres_programs()) is None:
        missing("PostgreSQL is missing: initdb was not found")
    with postgres_server(programs) as url:
        yield url


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A local SparkSession, in a zone with daylight saving."""
    require_module("pyspark", "Spark")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        missing("Spark is missing: java was not found")
    settings = {**QUICK_START, **serving_connect(), "spark.sql.session.timeZone": "America/New_York"}
    with spark_session(tmp_path_factory.mktemp("spark"), **settings) as session:
        yield session


@pytest.fixture(scope="session")
def dbt():
    """A function that runs `dbt build` in a project's folder, and returns what it printed."""
    require_module("dbt", "dbt")
    require_module("dbt.adapters.duckdb", "dbt")

    def build(folder, *options):
        command = [
            sys.executable,
            "-c",
            "from dbt.cli.main import cli; cli()",
            "build",
            "--profiles-dir",
            ".",
            *options,
        ]
        environment = {**os.environ, "DO_NOT_TRACK": "1"}
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return build
