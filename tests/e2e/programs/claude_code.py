from tests.e2e.programs.base import Program
from tests.scripted import Call


class ClaudeCode(Program):
    name = "claude-code"
    executable = "claude"

    def configure(self):
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def arguments(self, prompt, resume):
        options = "--permission-mode default --allowedTools Bash,Read,Agent --output-format stream-json --verbose"
        return ["-p", prompt, *options.split(), *["--continue"] * resume]

    def shell(self, command):
        return Call("Bash", {"command": command})
