"""One call, made again and again."""

LOOP = ["allow", "allow", "refuse", "refuse", "stop"]


def repeat(chat, times, command="make test", result="1 failed"):
    actions = []
    for _ in range(times):
        verdict = chat.check("exec", {"command": command})
        if verdict.action == "allow":
            chat.record(result, call_id=verdict.call_id)
        actions.append(verdict.action)
    return actions


async def arepeat(chat, times, command="make test", result="1 failed"):
    actions = []
    for _ in range(times):
        verdict = await chat.acheck("exec", {"command": command})
        if verdict.action == "allow":
            await chat.arecord(result, call_id=verdict.call_id)
        actions.append(verdict.action)
    return actions
