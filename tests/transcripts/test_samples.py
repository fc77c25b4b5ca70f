"""Transcripts that other projects recorded, where a copy of them lies beside the checkout."""

from pathlib import Path

import pytest

from tests.transcripts.building import TURN, read, story, tokens

SAMPLES = Path(__file__).parents[3] / "shared/samples"
# For each run: whether it is a sub-agent, its turns, the calls in each step, and its tokens.
EXPECTED = {
    "formats/anthropic-messages/lingua-parallel-tool-calls.json": ("anthropic", [(False, 2, [2], 0)]),
    "formats/anthropic-messages/sdk-tool-runner-recording.json": ("anthropic", [(False, 1, [1], 730)]),
    "formats/harbor-atif/trajectory.json": ("atif", [(False, 1, [1], 14840)]),
    "formats/langchain-messages/deerflow-thread-1.json": ("langchain", [(False, 3, [1] * 12, 0)]),
    "formats/langchain-messages/deerflow-thread-2.json": ("langchain", [(False, 1, [1] * 23, 0)]),
    "formats/openai-chat/agentrx-tau-retail-1.json": ("openai-chat", [(False, 8, [1] * 5, 0)]),
    "formats/openai-chat/agentrx-tau-retail-2.json": ("openai-chat", [(False, 6, [1] * 7, 0)]),
    "formats/otel-spans/genai-any-agent.json": ("otel", [(False, 1, [1, 1], 658)]),
    "formats/otel-spans/openinference-openai-agents.json": ("otel", [(False, 1, [1], 239), (True, 1, [2, 1], 504)]),
    "formats/otel-spans/openinference-smolagents.json": ("otel", [(False, 1, [1, 1], 6419)]),
    "formats/openclaw-session/harbor.jsonl": ("openclaw", [(False, 1, [1], 14840)]),
    "claude-code/transcript-loop.jsonl": ("claude-code", [(False, 1, [1] * 8, 880)]),
    "codex/transcript-loop.jsonl": ("codex", [(False, 1, [1] * 8, 880)]),
    "codex/transcript-loop-code-mode.jsonl": ("codex", [(False, 1, [1] * 6, 660)]),
    "gemini-cli/transcript-loop.jsonl": ("gemini-cli", [(False, 1, [1] * 4, 440)]),
    "gemini-cli/transcript-compaction.jsonl": ("gemini-cli", [(False, 2, [1] * 6, 900_560)]),
    "openclaw/transcript-loop.jsonl": ("openclaw", [(False, 1, [1] * 22, 2420)]),
    "misread/claude-code-titles-only.jsonl": ("claude-code", [(False, 0, [], 0)]),
    "misread/cline-loop.json": ("cline", [(False, 1, [1] * 12, 0)]),
    "misread/codex-code-mode-loop.jsonl": ("codex", [(False, 1, [1] * 12, 0)]),
    "misread/codex-five-folders.jsonl": ("codex", [(False, 1, [1] * 5, 0)]),
    "misread/codex-sleep-then-poll.jsonl": ("codex", [(False, 1, [1] * 24, 0)]),
    "misread/copilot-cli-one-call.jsonl": ("copilot-cli", [(False, 0, [1], 0)]),
    "opencode/transcript-loop.export.json": ("opencode", [(False, 1, [1] * 8, 770)]),
    "opencode/transcript-loop.rows.jsonl": ("opencode", [(False, 1, [1] * 8, 770)]),
}


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the samples are not part of the project")
@pytest.mark.parametrize("name", EXPECTED)
def test_sample(name):
    runs, problems = read(SAMPLES / name)
    assert problems == []
    assert (runs[0].format, list(map(outline, runs))) == EXPECTED[name]


def outline(run):
    steps = [part for part in story(run) if part != TURN]
    assert all(result is not ... for step in steps for _, _, result in step)
    return run.parent is not None, story(run).count(TURN), list(map(len, steps)), sum(filter(None, tokens(run)))
