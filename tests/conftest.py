import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def fresh_caches():
    """The whole suite compiles more programs than a process may keep mapped."""
    yield
    jax.clear_caches()
