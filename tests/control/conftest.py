import pytest

from headway._control.live import Guards
from tests.hosts.homes import Home


@pytest.fixture
def home(tmp_path, monkeypatch):
    return Home(tmp_path, monkeypatch)


@pytest.fixture
def guards(home):
    """As a resident process has them. No test here may meet a fault."""
    faults = []
    yield (guards := Guards(lambda where, error: faults.append(error)))
    guards.close()
    assert faults == []
