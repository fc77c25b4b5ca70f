import pytest

from headway._hosts import resident
from tests.hosts.homes import Home


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = Home(tmp_path, monkeypatch)
    yield home
    resident.stop({"HOME": str(home.path)})
