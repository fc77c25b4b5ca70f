import pytest

from tests.hosts.plugins import HOSTS


@pytest.fixture(params=HOSTS)
def host(request, home):
    host = HOSTS[request.param](home)
    yield host
    host.close()
