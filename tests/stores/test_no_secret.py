"""After a loop has run to its stop, a secret in its call or its answer is nowhere in the store's bytes."""

import pytest

from headway._stores import read_log
from tests.driving import Call, drive
from tests.stores.repeating import LOOP, repeat

COMMANDS = [
    "API_KEY=swordfish ./deploy.sh",
    "curl -su ada:swordfish example.test",
    "git clone https://swordfish@example.test/",
    "SECRET_KEY_BASE=swordfish rails server",
    "API_KEY_PROD=swordfish ./deploy.sh",
    "echo swordfish | docker login --password-stdin",
    "mongosh -p swordfish",
    "psql -c \"ALTER USER ada PASSWORD 'swordfish'\"",
    "keytool -storepass swordfish",
    "unzip -P swordfish a.zip",
    "sqlcmd 'Server=db;Pwd=swordfish'",
    # No mask knows these.
    "curl 'example.test/?key=swordfish'",
    "openssl enc -passin pass:swordfish",
    "npm config set _authToken swordfish",
    "vault login swordfish",
    "DSN=swordfish ./deploy.sh",
    "./unlock vault swordfish42",
    "./unlock vault swordfish",
    "./unlock --with swordfish",
    "swordfish",
]


@pytest.fixture(params=["sqlite", "redis"])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_secret_in_a_command_or_its_answer(backend, mode, faults):
    guard = backend.guard(mode=mode)
    for number, command in enumerate(COMMANDS):
        actions = repeat(guard.conversation(str(number)), 6, command, "Rejected: token=swordfish")
        assert actions[:5] == (LOOP if mode == "enforce" else ["allow"] * 5)
    assert sum(entry.kind == "stop" for entry in read_log(backend.url)) >= len(COMMANDS)
    assert b"Rejected" in backend.everything() and b"deploy.sh" in backend.everything()
    assert b"swordfish" not in backend.everything() and not faults()


@pytest.mark.parametrize("padding", [0, 400, 20_000])
def test_a_secret_in_arguments_or_at_either_end_of_a_long_answer(backend, padding):
    words = "and so on " * (padding // 10)
    args = {"password": "swordfish", "note": words, "zone": {"api_key": "swordfish"}}
    story = drive([Call("log_in", args, f"token=swordfish {words} password: swordfish")] * 5, chat=backend.chat())
    assert story.stopped == 5 and b"swordfish" not in backend.everything()
    assert "swordfish" not in story.verdicts[3].message  # The proxy keeps a refusal in its notes.


def test_a_secret_in_a_dump_of_the_environment(backend):
    dump = "PWD=/src/shop DB_PW=swordfish GITHUB_PAT=swordfish SECRETKEY=swordfish"
    assert repeat(backend.chat(), 5, "env", dump) == LOOP
    assert b"PWD=/src/shop" in backend.everything() and b"swordfish" not in backend.everything()


def test_a_secret_in_a_receipt(backend):
    receipt = '{"status": "created", "id": "U-1001", "password": "swordfish"}'
    story = drive([Call("create_user", {"name": "ada"}, receipt)] * 2, chat=backend.chat())
    assert story.rule == "duplicate_act" and "U-1001" in story.verdicts[2].message
    assert b"swordfish" not in backend.everything()


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("password", ["swordfish", "Sw0rdfish", "пароль"])
def test_a_password_that_the_tool_echoes_is_quoted_and_not_stored(backend, mode, password):
    answer = f"Error: typed '{password}' into #login, and nothing happened"
    call = Call("fill", {"selector": "#login", "text": f"ada\n{password}"}, answer, True)
    story = drive([call] * 6, chat=backend.chat(mode=mode))
    assert mode == "observe" or answer in story.verdicts[3].message
    assert b"nothing happened" in backend.everything() and password[-5:].encode() not in backend.everything()


def test_so_is_one_in_a_receipt(backend):
    receipt = "Created user U-1001, who logs in with swordfish"
    story = drive([Call("create_user", {"name": "ada", "login": "swordfish"}, receipt)] * 5, chat=backend.chat())
    assert story.rule == "duplicate_act" and receipt in story.verdicts[2].message
    assert b"swordfish" not in backend.everything()
