"""A class for each real agent program: how to run it offline, against the scripted model."""

from tests.e2e.programs.claude_code import ClaudeCode
from tests.e2e.programs.codex import Codex
from tests.e2e.programs.copilot_cli import CopilotCli
from tests.e2e.programs.gemini_cli import GeminiCli
from tests.e2e.programs.openclaw import OpenClaw
from tests.e2e.programs.opencode import Opencode, Opencode2
from tests.e2e.programs.pi import Pi

PROGRAMS = {program.name: program for program in (OpenClaw, Opencode, Pi, ClaudeCode, Codex, CopilotCli, GeminiCli)}
PROGRAMS["opencode2"] = Opencode2
