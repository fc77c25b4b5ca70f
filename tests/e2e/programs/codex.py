import json
import sys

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
_LIST_HOOKS = """
import json
from headway._hosts.codex.app_server import listed_hooks
print(json.dumps(listed_hooks("codex", ".")))
"""


class Codex(Program):
    name = "codex"
    executable = "codex"
    ends_turn = False

    def configure(self):
        self.env["SCRIPTED_KEY"] = "dummy"
        self.write(".codex/config.toml", _CONFIG.format(url=self.model.url))

    def set(self, line):
        """A top-level line of its configuration, in place of any other for that key."""
        config = self.home / ".codex/config.toml"
        key = line.partition(" = ")[0]
        kept = [old for old in config.read_text().splitlines() if not old.startswith(f"{key} = ")]
        config.write_text("\n".join([line, *kept, ""]))

    def install(self, *options, **python):
        super().install(*options, **python)
        self.approve()

    def approve(self):
        """Store what Codex stores when a person trusts the hooks in `/hooks`."""
        with (self.home / ".codex/config.toml").open("a") as config:
            for hook in json.loads(self.run(sys.executable, "-c", _LIST_HOOKS).stdout):
                config.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')

    def arguments(self, prompt, resume):
        options = ["--skip-git-repo-check", "--json"]
        return ["exec", *options, *["resume", "--last"] * resume, prompt]

    def shell(self, command):
        return Call("exec_command", {"cmd": command})
