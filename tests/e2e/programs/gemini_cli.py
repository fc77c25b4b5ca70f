from tests.e2e.programs.base import Program
from tests.scripted import Call


class GeminiCli(Program):
    name = "gemini-cli"
    executable = "gemini"

    def configure(self):
        self.env |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"disableLoopDetection": True},
        }
        self.write(".gemini/settings.json", settings)

    def arguments(self, prompt, resume):
        options = "-m gemini-2.5-flash --yolo --skip-trust -o stream-json"
        return [*options.split(), *["-r", "latest"] * resume, "-p", prompt]

    def shell(self, command):
        return Call("run_shell_command", {"command": command})
