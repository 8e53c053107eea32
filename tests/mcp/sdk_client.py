"""Drives every tool of `fumehood mcp` with the official SDK, which checks results against schemas.

Usage: sdk_client.py BINARY legacy|auto, in a scratch project.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

Json = dict[str, Any]


class Driver:
    def __init__(self, binary: str, mode: str) -> None:
        server = StdioServerParameters(
            command=binary,
            args=["mcp", "-w", "out", "-j", "1", "--cred", "A_TOKEN"],
            env={**os.environ, "A_TOKEN": "first-value-9d2c"},
        )
        self.client = Client(server, mode=mode, elicitation_callback=self.answer)
        self.called: set[str] = set()
        self.questions: list[str] = []

    async def answer(self, context: Any, params: Any) -> ElicitResult:
        self.questions.append(params.message)
        if "out/yes" in params.message:
            return ElicitResult(action="accept", content={"approve": True})
        return ElicitResult(action="decline")

    async def call(self, tool: str, fails: bool = False, **arguments: Any) -> Json:
        self.called.add(tool)
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == fails, result
        data: Json = result.structured_content
        return data

    async def shell(self, code: str, **arguments: Any) -> Json:
        return await self.call("execute", language="shell", code=code, **arguments)

    async def run_code(self) -> None:
        run = await self.call("execute", language="python", code="print(6 * 7)")
        assert (run["stdout"], run["exit_code"], run["mode"]) == ("42\n", 0, "isolated"), run
        run = await self.shell("echo ${#A_TOKEN} >&2; exit 3", credentials=["A_TOKEN"], fails=True)
        assert (run["stderr"], run["exit_code"]) == ("16\n", 3), run
        code = "print(len(FILE_CONTENT.split()))"
        run = await self.call("execute_file", path="notes.md", language="python", code=code)
        assert run["stdout"] == "5\n", run
        run = await self.shell("seq -f 'row %g' 9000", intent="row 4321")
        assert run["truncated"] and "row 4321" in run["results"][0]["hits"][0]["excerpt"], run
        commands = [{"label": "a", "command": "echo ibis"}, {"label": "b", "command": "false"}]
        batch = await self.call("batch_execute", commands=commands, queries=["ibis"])
        assert [run["exit_code"] for run in batch["runs"]] == [0, 1], batch
        assert batch["results"][0]["hits"][0]["label"] == "a", batch
        run = await self.shell("echo up; sleep 300", background=True, timeout=5000)
        assert (run["status"], run["stdout"]) == ("running", "up\n"), run
        run = await self.call("background", handle=run["handle"], action="stop")
        assert run["status"] == "cancelled", run

    async def meet_rules(self) -> None:
        await self.shell("touch out/yes")
        assert (await self.shell("touch out/no", fails=True))["status"] == "denied"
        assert (await self.shell("rm out/yes", fails=True))["status"] == "denied"
        assert os.listdir("out") == ["yes"] and len(self.questions) == 2, self.questions

    async def cancel_after_progress(self) -> None:
        beats: list[float] = []
        with anyio.CancelScope() as scope:

            async def on_progress(progress: float, total: float | None, message: str | None) -> None:
                beats.append(progress)
                if len(beats) > 1 and (message or "").startswith("3 B"):
                    scope.cancel()

            arguments = {"language": "shell", "code": "echo up; sleep 300", "timeout": 300_000}
            await self.client.call_tool("execute", arguments, progress_callback=on_progress)
        assert scope.cancelled_caught and beats == sorted(set(beats)), beats
        # There is one slot, so this runs only once the cancelled run has ended.
        await self.shell("true")

    async def use_store(self) -> None:
        assert (await self.call("index", path="notes.md"))["sources"] == ["notes.md"]
        await self.call("index", content="Otters hold hands.", source="facts")
        found = await self.call("search", queries=["herons", "otter"], limit=1)
        sources = [answer["hits"][0]["source"] for answer in found["results"]]
        assert sources == ["notes.md", "facts"], found
        stats = await self.call("stats")
        assert stats["output_bytes"] > 10 * stats["returned_bytes"] > 0, stats
        assert (await self.call("doctor"))["credentials"] == ["A_TOKEN"]
        purge = await self.call("purge", confirm=True, scope="session", sessionId=stats["session"])
        assert purge["purged"] and purge["deleted"]["documents"] == 2, purge
        assert not (await self.call("search", queries=["otter"]))["results"][0]["hits"]


async def main(binary: str, mode: str) -> None:
    driver = Driver(binary, mode)
    with anyio.fail_after(100):
        async with driver.client as client:
            tools = (await client.list_tools()).tools
            assert all(tool.output_schema and tool.annotations for tool in tools)
            await driver.run_code()
            await driver.meet_rules()
            await driver.cancel_after_progress()
            await driver.use_store()
            assert driver.called == {tool.name for tool in tools}
            print(f"drove {len(tools)} tools over {client.protocol_version}")


if __name__ == "__main__":
    Path("out").mkdir()
    Path(".claude").mkdir()
    rules = {"deny": ["Bash(rm *)"], "ask": ["Bash(touch:*)"]}
    Path(".claude/settings.json").write_text(json.dumps({"permissions": rules}))
    Path("notes.md").write_text("# Birds\n\nHerons stand still.\n")
    anyio.run(main, sys.argv[1], sys.argv[2])
