import json

from tests.e2e.programs.base import Program
from tests.scripted import Call

FINISH = Call("complete_task", {"result": {"response": "Done."}})
_OPTIONS = "-m gemini-2.5-flash --yolo --skip-trust".split()


class GeminiCli(Program):
    name = "gemini-cli"
    executable = "gemini"
    hooks_file = ".gemini/settings.json"

    def configure(self):
        self.env |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": self.model.url}
        self.env["GEMINI_CLI_NO_RELAUNCH"] = "1"  # Else it starts twice, to give itself more memory.
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"disableLoopDetection": True},
            # On a busy machine its pseudo-terminal can lose the output of a quick command.
            "tools": {"shell": {"enableInteractiveShell": False}},
        }
        self.write(".gemini/settings.json", settings)

    def arguments(self, prompt, resume):
        return [*_OPTIONS, "-o", "stream-json", *["-r", "latest"] * resume, "-p", prompt]

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def shell_in(self, folder, command):
        return Call("run_shell_command", {"command": command, "dir_path": str(folder)})

    def in_background(self, command):
        return Call("run_shell_command", {"command": command, "is_background": True})

    def write_file(self, path, text):
        return Call("write_file", {"file_path": path, "content": text})

    def delegate(self, *steps):
        child = self.model.script(*steps, FINISH)
        return [Call("invoke_agent", {"agent_name": "generalist", "prompt": child.prompt})]

    def interactive(self):
        return _OPTIONS, "Type your message"

    def was_stopped(self, done):
        return bool(self.logged_stops(json.loads(done.stdout.splitlines()[0])["session_id"]))
