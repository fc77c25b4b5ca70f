from tests.e2e.programs.base import Program
from tests.scripted import Call

_CONFIG = """\
model = "m"
model_provider = "scripted"
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "danger-full-access"
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
"""


class Codex(Program):
    name = "codex"
    executable = "codex"
    ends_turn = False

    def configure(self):
        self.env["SCRIPTED_KEY"] = "dummy"
        self.write(".codex/config.toml", _CONFIG.format(url=self.model.url))

    def arguments(self, prompt, resume):
        options = ["--skip-git-repo-check", "--json", "--dangerously-bypass-hook-trust"]
        return ["exec", *options, *["resume", "--last"] * resume, prompt]

    def shell(self, command):
        return Call("exec_command", {"cmd": command})
