import pytest

from headway._hosts import resident
from tests.e2e.programs import PROGRAMS
from tests.scripted import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
    assert not model.rejected, "a tool call was left with no result"


@pytest.fixture(params=PROGRAMS)
def program(request, tmp_path, model):
    """Each program in turn, in a fresh home, without Headway. `only` picks one."""
    program = PROGRAMS[request.param](tmp_path, model)
    yield program
    program.close()
    resident.stop(program.env)
