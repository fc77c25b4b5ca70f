import pytest

from headway._wire.senders import sender_of

REMINDER = "<system-reminder>\n{}\n</system-reminder>"


@pytest.mark.parametrize(
    ("text", "host", "sender"),
    [
        (" Stop hook feedback:\nGo on.", None, "host"),
        ("Please continue.", "gemini-cli", "host"),
        ("Please continue.", None, None),
        ("Stop hook feedback: what is it?", "codex", None),
        ("You are performing a CONTEXT CHECKPOINT", "codex", "compaction"),
        (REMINDER.format("The date has changed."), None, "context"),
        (REMINDER.format("<task-notification>It ended."), "claude-code", "event"),
        (REMINDER.format("The date has changed.") + "\nFix the build.", None, None),
        ("User steering update:\n[Background command completed ]", "gemini-cli", "event"),
        ("User steering update:\nUse tabs.", "gemini-cli", None),
    ],
)
def test_who_wrote_a_message(text, host, sender):
    assert sender_of(text, host) == sender
