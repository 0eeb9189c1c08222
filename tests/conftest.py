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
