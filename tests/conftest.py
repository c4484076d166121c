import os
import shutil

import pytest
from broker import Broker
from support import feed, replay, write_lines


@pytest.fixture(scope="session", autouse=True)
def _compiled(tmp_path_factory):
    """Compile the kernels once, so that no test races the compiler."""
    for name in [name for name in os.environ if name.startswith("PHRASETIDE_")]:
        if name not in ("PHRASETIDE_CACHE", "PHRASETIDE_TEST_KAFKA"):
            del os.environ[name]
    replay(write_lines(tmp_path_factory.mktemp("warm") / "feed.jsonl", feed(300)), "--window", "1h")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    started = Broker(tmp_path_factory.mktemp("broker"), os.environ.get("PHRASETIDE_TEST_KAFKA"))
    yield started
    started.stop()


@pytest.fixture
def own_broker(tmp_path):
    """One that the test may stop."""
    started = Broker(tmp_path / "broker")
    yield started
    started.stop()


@pytest.fixture
def program():
    """Finds a program that CI must have, and that other machines may lack."""

    def find(name):
        if path := shutil.which(name):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")

    return find
