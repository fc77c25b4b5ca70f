"""Where a scan with no path looks."""

import os

import pytest

from headway._scan.reading import files_under, find_transcripts

TASK = "User/globalStorage/saoudrizwan.claude-dev/tasks/1/api_conversation_history.json"
SESSION = ".cline/data/sessions/1798275667081_7p53o"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)})
    return tmp_path


def made(home, *names):
    for name in names:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    return {home / name for name in names}


def test_each_programs_transcripts_and_none_of_the_files_beside_them(home):
    wanted = made(
        home,
        ".claude/projects/-p/s.jsonl",
        ".claude/projects/-p/s/subagents/agent-a.jsonl",
        ".codex/sessions/2026/01/02/rollout-1.jsonl",
        ".codex/archived_sessions/rollout-2.jsonl.zst",
        ".gemini/tmp/p/chats/session-1.jsonl",
        ".openclaw/agents/main/agent/openclaw-agent.sqlite",
        ".local/share/opencode/opencode.db",
        ".copilot/session-state/s/events.jsonl",
        ".copilot/session-state/older.jsonl",
        f"{SESSION}/1798275667081_7p53o.messages.json",
        f"{SESSION}/agent_1.messages.json",
        ".cline/data/tasks/1/api_conversation_history.json",
        *(
            f"{editor}/{TASK}"
            for editor in (".config/Code", "Library/Application Support/Cursor", ".vscode-server/data")
        ),
    )
    made(
        home,
        ".copilot/session-state/s/rewind-file-snapshots/index.json",
        f"{SESSION}/1798275667081_7p53o.json",
        ".cline/data/tasks/1/ui_messages.json",
    )
    assert set(find_transcripts()) == set(files_under([home])) == wanted


@pytest.mark.parametrize(
    ("variable", "name"),
    [
        ("COPILOT_HOME", "session-state/s/events.jsonl"),
        ("CLINE_DIR", "data/sessions/s/s.messages.json"),
        ("CLINE_DATA_DIR", "sessions/s/s.messages.json"),
        ("CLINE_SESSION_DATA_DIR", "s/s.messages.json"),
        ("APPDATA", f"Code/{TASK}"),
    ],
)
def test_a_folder_that_was_moved(home, variable, name):
    os.environ[variable] = str(home / "moved")
    assert made(home / "moved", name) == set(find_transcripts())
