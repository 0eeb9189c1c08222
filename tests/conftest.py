import os
import sys

import jax
import pytest

from chernoff_lab.cli import main


@pytest.fixture(autouse=True, scope="session")
def private_compilation_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="module")
def fresh_caches():
    """The whole suite compiles more programs than a process may keep mapped."""
    yield
    jax.clear_caches()


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["chernoff-lab", *arguments])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def compiled():
    """A list that grows by one with each compilation."""
    events = []

    def listen(event, seconds, **details):
        events.extend([details] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
