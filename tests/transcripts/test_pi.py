import pytest

from headway._scan.reading import find_transcripts
from tests.transcripts.building import TURN, lines, read, responses, story, turns

NAME = "2026-01-02T10-00-00-000Z_s.jsonl"
HEADER = {"type": "session", "version": 3, "id": "s", "timestamp": "2026-01-02T10:00:00.000Z", "cwd": "/app"}


def entry(role, content, timestamp="2026-01-02T10:00:01.000Z", **more):
    message = {"role": role, "content": content, **more}
    return {"type": "message", "id": "e", "parentId": None, "timestamp": timestamp, "message": message}


def step(*texts, failed=False, **when):
    call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {}}
    blocks = [{"type": "text", "text": text} for text in texts]
    return [entry("assistant", [call], **when), entry("toolResult", blocks, toolCallId="c", isError=failed, **when)]


def saved(folder, *rows, name=NAME, format=None):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(lines(*rows))
    (run,), problems = read(folder / name, format)
    assert problems == []
    return run


def test_results_responses_and_who_began_a_turn(tmp_path):
    said = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Waiting."}]
    run = saved(
        tmp_path,
        HEADER,
        entry("system", ""),
        entry("user", "Go"),
        entry("assistant", said, usage={"input": 100, "output": 10, "cacheRead": 5}),
        {"type": "custom_message", "content": "The job has ended."},
        *step("no [Full output: /tmp/pi-bash-1f.log]", "\n[headway] Some advice.", failed=True),
        {"type": "custom_message", "content": "A reminder."},
        entry("assistant", [], stopReason="aborted"),
        entry("user", "Stop"),
    )
    assert story(run) == [TURN, [("bash", {}, ("error", "no [Full output: a file]"))], TURN]
    assert (responses(run)[0], len(responses(run)), turns(run)) == (
        ("Waiting.", "hm", 115),
        2,
        [None, "event", "person"],
    )


def test_a_fork_has_only_its_own_calls(tmp_path):
    copied = step("old", timestamp="2026-01-01T09:00:00.000Z")
    run = saved(tmp_path, HEADER | {"parentSession": "/a.jsonl"}, *copied, *step("new"))
    assert story(run) == [[("bash", {}, "new")]]


@pytest.mark.parametrize(
    ("name", "forced", "format"),
    [(NAME, None, "pi"), ("s.jsonl", "pi", "pi"), (f"agents/main/sessions/{NAME}", None, "openclaw")],
)
def test_it_is_told_from_openclaw_by_its_name(tmp_path, name, forced, format):
    assert saved(tmp_path, HEADER, *step("x"), name=name, format=forced).format == format


@pytest.mark.parametrize(
    ("variable", "folder"), [("PI_CODING_AGENT_DIR", "sessions/--app--"), ("PI_CODING_AGENT_SESSION_DIR", ".")]
)
def test_its_folders_can_be_moved(tmp_path, monkeypatch, variable, folder):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv(variable, str(tmp_path))
    saved(tmp_path / folder, HEADER)
    assert tmp_path / folder / NAME in list(find_transcripts())
