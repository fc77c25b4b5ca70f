import json
import re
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
    hooks_file = ".codex/hooks.json"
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

    def shell_in(self, folder, command):
        return Call("exec_command", {"cmd": command, "workdir": str(folder)})

    def in_background(self, command):
        return Call("exec_command", {"cmd": command, "yield_time_ms": 250})

    def wait(self):
        def poll(request):
            session = re.findall(r"session ID (\d+)", "\n".join(request.results))[-1]
            return Call("write_stdin", {"session_id": int(session), "chars": ""})

        return poll

    def write_file(self, path, text):
        return self.shell(f"apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\nEOF")

    def delegate(self, *steps):
        def wait(request):
            return Call("multi_agent_v1.wait_agent", {"targets": [json.loads(request.results[-1])["agent_id"]]})

        return [Call("multi_agent_v1.spawn_agent", {"message": self.model.script(*steps).prompt}), wait]

    def interactive(self):
        self.set(f'projects."{self.project}".trust_level = "trusted"')
        return ["--no-daemon", "--no-alt-screen"], "m default"

    def was_stopped(self, done):
        thread = next(event for event in map(json.loads, done.stdout.splitlines()) if event["type"] == "thread.started")
        return bool(self.logged_stops(thread["thread_id"]))
