from tests.e2e.programs.base import BIN, Program
from tests.scripted import Call

_OPTIONS = "--allow-all --disable-client-telemetry --no-auto-update".split()


class CopilotCli(Program):
    name = "copilot-cli"
    executable = "copilot"

    def configure(self):
        self.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_MODEL": "m",
            "COPILOT_ALLOW_ALL": "true",  # It also trusts the project's hooks.
            "XDG_CACHE_HOME": str(BIN.parent / "copilot" / "unpacked"),  # Else it unpacks itself in each home.
        }

    def arguments(self, prompt, resume):
        return [*_OPTIONS, "--output-format", "json", *["--continue"] * resume, "-p", prompt]

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})
