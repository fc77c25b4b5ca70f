import re

import pytest

from tests.proxy.apis.model import Model
from tests.proxy.running import Proxy


@pytest.fixture(scope="package")
def _model():
    with Model() as model:
        yield model
        model.shutdown()


@pytest.fixture
def model(_model):
    _model.rejected.clear()
    yield _model
    assert not _model.rejected


@pytest.fixture(scope="package")
def model_proxy(_model):
    proxy = Proxy(_model.url)
    yield proxy
    log = proxy.log
    proxy.close()
    assert not re.findall(r"fault in .*|Error handling request", log)
