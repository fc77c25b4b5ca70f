"""How the strict provider reads and writes each API. `check` raises `Rejected` for what a provider turns down.

The rules are those in the providers' SDK types and error messages. None of this shares code with the proxy.
"""

import hashlib
import json
from uuid import uuid4


class Rejected(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Rejected(message)


def new_id(prefix):
    return prefix + uuid4().hex


def pieces(text, size=24):
    return [text[start : start + size] for start in range(0, len(text), size)]


def words(content):
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content or ())


class Chat:
    def check(self, body):
        """Gives the text of each result, as all three do."""
        waiting, results = [], []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a preceding call")
                waiting.remove(message["tool_call_id"])
                results.append(words(message["content"]))
                continue
            require(not waiting, f"calls with no result: {waiting}")
            require(message.get("tool_calls") != [], "tool_calls must not be empty")
            require(message.get("content") is not None or message.get("tool_calls"), "content is required")
            for call in message.get("tool_calls") or ():
                require(isinstance(call["function"]["arguments"], str), "arguments must be a string")
                waiting.append(call["id"])
        require(not waiting, f"calls with no result: {waiting}")
        require(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
        require(body.get("tools") or not results or body["model"] != "mistral", "a history of calls needs tools")
        return results

    def whole(self, says, body):
        message = {"role": "assistant", "content": says.text or None}
        if says.thinking:
            message["reasoning_content"] = says.thinking
        if says.calls:
            message["tool_calls"] = [
                {
                    "id": says.id or new_id("call_"),
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(args)},
                }
                for name, args in says.calls
            ]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if says.calls else "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        head = {"id": new_id("chatcmpl-"), "object": "chat.completion", "created": 1, "model": body["model"]}
        return head | {"choices": [choice], "usage": usage}

    def events(self, whole):
        head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        choice = whole["choices"][0]
        deltas = [{"role": "assistant"}]
        for key in ("reasoning_content", "content"):
            deltas += [{key: piece} for piece in pieces(choice["message"].get(key) or "")]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
            for piece in pieces(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        for delta in deltas:
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        yield head | {"choices": [], "usage": whole["usage"]}
        yield "[DONE]"

    def finished(self, whole, body):
        pass


class Messages(Chat):
    """A thinking block's signature covers its text and all the messages before it."""

    def check(self, body):
        binding = (body.get("thinking") or {}).get("block_binding") or {}
        waiting, results, ids = [], [], set()
        for at, message in enumerate(body["messages"]):
            if message["role"] == "system":
                continue
            blocks = self._blocks(message)
            require(blocks, "a message must not be empty")
            answers = [block for block in blocks if block["type"] == "tool_result"]
            require(sorted(waiting) == sorted(block["tool_use_id"] for block in answers), "each call needs its result")
            require(blocks[: len(answers)] == answers, "results must come first")
            results += [words(block.get("content")) for block in answers]
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(ids.isdisjoint(waiting), "tool_use ids must be unique")
            ids.update(waiting)
            for block in blocks:
                require(block["type"] != "text" or block["text"].strip(), "text blocks must not be blank")
                require(block["type"] != "tool_use" or isinstance(block["input"], dict), "input must be an object")
                if block["type"] == "thinking":
                    own, _, before = block.get("signature", "").partition(".")
                    require(own == self._digest(block["thinking"]), "invalid signature in thinking block")
                    is_bound = binding.get("prefix_mismatch_behavior") != "drop_block"
                    require(not is_bound or before == self._prefix(body["messages"][:at]), "the prefix has changed")
        require(not waiting, "each call needs its result")
        return results

    def _blocks(self, message):
        content = message["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def _digest(self, value):
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]

    def _prefix(self, messages):
        blocks = [block for message in messages for block in self._blocks(message)]
        return self._digest(
            [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]
        )

    def whole(self, says, body):
        content = []
        if says.thinking:
            signature = f"{self._digest(says.thinking)}.{self._prefix(body['messages'])}"
            content.append({"type": "thinking", "thinking": says.thinking, "signature": signature})
        if says.text:
            content.append({"type": "text", "text": says.text})
        content += [
            {"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": args} for name, args in says.calls
        ]
        head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": body["model"]}
        ending = {"stop_reason": "tool_use" if says.calls else "end_turn", "stop_sequence": None}
        return head | ending | {"content": content, "usage": {"input_tokens": 100, "output_tokens": 10}}

    def events(self, whole):
        opening = {"content": [], "stop_reason": None, "usage": {"input_tokens": 100, "output_tokens": 1}}
        yield {"type": "message_start", "message": whole | opening}
        yield {"type": "ping"}
        for index, block in enumerate(whole["content"]):
            kind = block["type"]
            if kind == "tool_use":
                empty = {"input": {}}
                deltas = [
                    {"type": "input_json_delta", "partial_json": each} for each in pieces(json.dumps(block["input"]))
                ]
            else:
                empty, deltas = {kind: ""}, [{"type": f"{kind}_delta", kind: each} for each in pieces(block[kind])]
            if kind == "thinking":
                empty["signature"] = ""
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}}
        yield {"type": "message_stop"}


class Responses:
    """A response is stored unless the request says not to, and only once all of it has been sent."""

    def __init__(self):
        self._histories, self._items, self._followers = {}, {}, {}

    def _history(self, body):
        given = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        previous = body.get("previous_response_id")
        require(not previous or previous in self._histories, f"previous response {previous} not found")
        items = list(self._histories.get(previous, ()))
        for item in given:
            if item.get("type") == "item_reference":
                require(item["id"] in self._items, f"item {item['id']} not found")
                item = self._items[item["id"]]
            items.append(item)
        return items

    def check(self, body):
        items, waiting, results = self._history(body), [], []
        for item, after in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            if kind == "reasoning" and not item.get("id", "open_").startswith("open_"):
                follower = self._followers.get(item.get("id"))
                is_followed = follower and follower & {after.get("id"), after.get("call_id")}
                require(is_followed, "a reasoning item was provided without its required following item")
            elif kind in ("function_call", "custom_tool_call"):
                waiting.append(item["call_id"])
            elif kind in ("function_call_output", "custom_tool_call_output"):
                require(item["call_id"] in waiting, "no call found for this output")
                waiting.remove(item["call_id"])
                results.append(words(item["output"]))
                types = {part["type"] for part in item["output"]} if isinstance(item["output"], list) else set()
                require(types <= {"input_text", "input_image", "input_file"}, f"an output cannot hold {types}")
        require(not waiting, f"no tool output found for {waiting}")
        return results

    def whole(self, says, body):
        output = []
        if says.thinking and not says.sealed:
            content = [{"type": "reasoning_text", "text": says.thinking}]
            output.append({"type": "reasoning", "id": new_id("open_"), "summary": [], "content": content})
        elif says.thinking:
            summary = [{"type": "summary_text", "text": says.thinking}]
            output.append({"type": "reasoning", "id": new_id("rs_"), "summary": summary, "encrypted_content": "sealed"})
        if says.text:
            content = [{"type": "output_text", "text": says.text, "annotations": []}]
            message = {"type": "message", "id": new_id("msg_"), "role": "assistant", "status": "completed"}
            output.append(message | {"content": content})
        for name, args in says.calls:
            call = {"id": new_id("fc_"), "call_id": new_id("call_"), "name": name, "status": "completed"}
            if isinstance(args, str):
                output.append(call | {"type": "custom_tool_call", "input": args})
            else:
                output.append(call | {"type": "function_call", "arguments": json.dumps(args)})
        if says.thinking and len(output) > 1:
            self._followers[output[0]["id"]] = {output[1]["id"], output[1].get("call_id")} - {None}
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        head = {"id": new_id("resp_"), "object": "response", "created_at": 1, "model": body["model"]}
        head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "store": body.get("store", True)}
        return head | {"status": "completed", "output": output, "usage": usage}

    def events(self, whole):
        opening = whole | {"status": "in_progress", "output": [], "usage": None}
        events = [{"type": "response.created", "response": opening}]
        for index, item in enumerate(whole["output"]):
            events += [event | {"output_index": index} for event in self._item_events(item)]
        events.append({"type": "response.completed", "response": whole})
        return [event | {"sequence_number": number} for number, event in enumerate(events)]

    def _item_events(self, item):
        empty = {key: type(item[key])() for key in ("content", "summary", "arguments", "input") if key in item}
        yield {"type": "response.output_item.added", "item": item | empty}
        place = {"item_id": item["id"]}
        if item["type"] == "message":
            part, place = item["content"][0], place | {"content_index": 0}
            yield {"type": "response.content_part.added", "part": part | {"text": ""}} | place
            for piece in pieces(part["text"]):
                yield {"type": "response.output_text.delta", "delta": piece, "logprobs": []} | place
            yield {"type": "response.output_text.done", "text": part["text"], "logprobs": []} | place
            yield {"type": "response.content_part.done", "part": part} | place
        elif item["type"] == "reasoning" and not item["summary"]:
            for piece in pieces(item["content"][0]["text"]):
                yield {"type": "response.reasoning_text.delta", "delta": piece, "content_index": 0} | place
        elif item["type"] == "reasoning":
            part, place = item["summary"][0], place | {"summary_index": 0}
            yield {"type": "response.reasoning_summary_part.added", "part": part | {"text": ""}} | place
            for piece in pieces(part["text"]):
                yield {"type": "response.reasoning_summary_text.delta", "delta": piece} | place
        elif item["type"] == "function_call":
            for piece in pieces(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", "delta": piece} | place
        yield {"type": "response.output_item.done", "item": item}

    def finished(self, whole, body):
        if whole["store"]:
            self._histories[whole["id"]] = self._history(body) + whole["output"]
            self._items |= {item["id"]: item for item in whole["output"]}
