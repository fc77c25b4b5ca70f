"""Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator

from headway._transcripts.families import Member, related
from headway._transcripts.interface import Format, Reader, Row, Run
from headway._wire.fields import first_of, is_set, keyword, label, object_at, objects, text_of, tokens_in, words_in


def _recognises(row: Row) -> bool:
    if keyword(row.get("schema_version")).startswith("atif"):
        return True
    return "agent" in row and {"step_id", "source"} <= row["steps"][0].keys()  # The version has a default.


class _Trajectories(Reader):
    def add(self, row: Row) -> Iterator[Run]:
        if "steps" in row or "schema_version" in row:
            # Harbor's own agent notes the parent of a sub-agent that has a file to itself.
            parent = label(object_at(object_at(row, "agent"), "extra").get("parent_session_id"))
            yield from related(self._runs(row, parent))

    def _runs(self, trajectory: Row, parent: str | None) -> Iterator[Run]:
        id = label(first_of(trajectory, "trajectory_id", "session_id")) or self.source.unnamed_run()
        yield _timeline(objects(trajectory["steps"], "steps")).run(id, parent)
        for child in objects(trajectory.get("subagent_trajectories"), "subagent_trajectories"):
            with self.source.reporting(f"a sub-agent of {id}"):
                yield from self._runs(child, id)


def _timeline(steps: list[Row]) -> Member:
    timeline = Member()
    compacted = False
    for step in steps:
        if is_set(step.get("is_copied_context")):  # It is counted in the trajectory that it was copied from.
            continue
        source = keyword(step["source"])
        timeline.at(label(step.get("timestamp")))
        results = objects(object_at(step, "observation").get("results"), "an observation's results")
        if source == "user":
            timeline.start_turn("host" if compacted else None)
        elif source == "agent":
            words = words_in(step.get("message")), words_in(step.get("reasoning_content"))
            timeline.start_response(tokens_in(step.get("metrics")), *words)
            timeline.start_step()
            _add_calls(timeline, objects(step.get("tool_calls"), "tool_calls"), results)
        # The user step after a summary is the host handing that summary over.
        compacted = source == "system" and (
            "context_management" in object_at(step, "extra")
            or any(result.get("subagent_trajectory_ref") for result in results)
        )
    return timeline


def _add_calls(timeline: Member, calls: list[Row], results: list[Row]) -> None:
    for call in calls:
        timeline.call(call.get("tool_call_id"), call["function_name"], call.get("arguments"))
    linked: dict[str | None, list[Row]] = {}
    for result in results:
        linked.setdefault(label(result.get("source_call_id")), []).append(result)
    unlinked = linked.pop(None, [])
    one_each = len(unlinked) == len(calls)
    for index, call in enumerate(calls):
        id = label(call.get("tool_call_id"))
        # Commands typed into one terminal share its screen, which names none of them.
        own = linked.get(id) or ([unlinked[index]] if one_each else unlinked)
        if own:
            contents = [text_of(result.get("content")) for result in own]
            timeline.answer(id, contents[0] if len(own) == 1 else text_of(contents), any(map(_failed, own)))


def _failed(result: Row) -> bool:
    """The format has no error flag. Harbor's converters put one among the extras."""
    return is_set(first_of(object_at(result, "extra"), "is_error", "tool_result_is_error"))


FORMAT = Format(name="atif", recognises=_recognises, reader=_Trajectories)
