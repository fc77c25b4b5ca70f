import inspect
from base64 import b64encode
from dataclasses import replace

from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    create_sdk_mcp_server,
    tool,
)

from headway.frameworks.claude_agent_sdk import HeadwayClient, query, stop_verdict
from tests.frameworks.drivers import MCP_SERVER, NUDGES, Answer, Driver, Ending
from tests.scripted import Call


def _mcp_tool(function):
    async def run(args):
        result = function(**args)
        return {"content": result if isinstance(result, list) else [{"type": "text", "text": str(result)}]}

    schema = {name: parameter.annotation for name, parameter in inspect.signature(function).parameters.items()}
    return tool(function.__name__, function.__doc__, schema)(run)


class Agent(Driver):
    """The SDK has no sync calls. `query` stands for async, and a client with partial messages for streaming."""

    asks_again = False
    at_once = 10  # Each is a process.

    def build(self):
        self._started = set()
        if self.helper:  # A sub-agent uses its parent's tools.
            self.helper.tools = self.tools

    def call(self, tool, args):
        return Call(f"mcp__shop__{tool}", args)

    def delegation(self, prompt):
        args = {"description": "Help", "prompt": prompt, "subagent_type": "helper", "run_in_background": False}
        return Call("Agent", args)

    def typed_answer(self, total):
        return Call("StructuredOutput", {"total": total})

    async def run_async(self, prompt, chat):
        stream = query(prompt=prompt, options=self.sdk_options(chat), guard=self.guard, **self.options)
        return self._ending([message async for message in stream][-1])

    async def run_streaming(self, prompt, chat):
        return await self._run(prompt, self.sdk_options(chat, include_partial_messages=True))

    async def run_with_approvals(self, prompt, approve, new_guard):
        """The run does not pause: the SDK waits for the answer."""

        async def ask(tool, args, context):
            return PermissionResultAllow() if approve() else PermissionResultDeny(message="The user said no.")

        self.guard = new_guard()
        options = self.sdk_options(self.new_chat(), can_use_tool=ask)
        return await self._run(prompt, replace(options, allowed_tools=["mcp__shop__edit_file"]))

    async def run_with_mcp(self, prompt):
        return await self._run(prompt, replace(self.sdk_options(self.new_chat()), mcp_servers={"shop": MCP_SERVER}))

    async def run_nudged(self, prompt):
        async def nudge(payload, call_id, context):
            done = payload.get("last_assistant_message") == "Done." or not next(left, None)
            return {} if done else {"decision": "block", "reason": "Go on."}

        left = iter([True] * NUDGES)
        options = self.sdk_options(self.new_chat(), env={"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": str(NUDGES)})
        return await self._run(prompt, replace(options, hooks={"Stop": [HookMatcher(hooks=[nudge])]}))

    def picture(self, text, data):
        return [
            {"type": "text", "text": text},
            {"type": "image", "data": b64encode(data).decode(), "mimeType": "image/png"},
        ]

    async def _run(self, prompt, options):
        async with HeadwayClient(options, guard=self.guard, **self.options) as client:
            await client.query(prompt)
            return self._ending([message async for message in client.receive_response()][-1])

    def adopt(self, history):
        return history[-1].session_id

    def sdk_options(self, chat, **more):
        async def own_hook(payload, call_id, context):
            self.own_hook(payload["tool_response"])
            return {}

        session = {"resume" if chat in self._started else "session_id": chat}
        self._started.add(chat)
        return ClaudeAgentOptions(
            model="claude-sonnet-4-5",
            tools=["Agent"] if self.helper else [],
            agents={"helper": AgentDefinition("Helps.", "Help.")} if self.helper else None,
            mcp_servers={
                "shop": create_sdk_mcp_server(
                    "shop", tools=list(map(_mcp_tool, (*self.functions(), self.tools.refund)))
                )
            },
            allowed_tools=["mcp__shop", "Agent"],
            permission_mode="default",
            setting_sources=[],
            hooks={"PostToolUse": [HookMatcher(hooks=[own_hook])]},
            output_format={"type": "json_schema", "schema": Answer.model_json_schema()} if self.typed else None,
            **session,
            **more,
        )

    def _ending(self, result):
        return Ending(Answer(**result.structured_output) if self.typed else result.result, stop_verdict(result))
