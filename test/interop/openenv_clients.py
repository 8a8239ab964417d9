"""Plays episodes with OpenEnv's stock clients, and prints what they saw."""

import asyncio
import json
import os

from openenv.core import GenericEnvClient
from openenv.core.env_server.mcp_types import CallToolAction, ListToolsAction
from openenv.core.mcp_client import MCPToolClient

URL = os.environ["OPENENV_URL"]


async def raised(call):
    try:
        await call
    except RuntimeError as error:
        return str(error)


async def generic(task, text):
    def call(name, **arguments):
        return env.step({"type": "call_tool", "tool_name": name, "arguments": arguments})

    async with GenericEnvClient(URL) as env:
        prompt = (await env.reset(task=task)).observation["prompt"]
        await call("add", text=text)
        try:
            last = await call("end_turn", response="done")
        except RuntimeError as error:
            return str(error)
        return [prompt, last.reward, last.done, (await env.state())["step_count"]]


async def with_tools():
    async with MCPToolClient(URL) as env:
        seen = {"before": [tool.name for tool in await env.list_tools()]}
        seen["prompt"] = (await env.reset(split="train", index=0)).observation.prompt
        seen["after"] = [tool.name for tool in (await env.step(ListToolsAction())).observation.tools]
        seen["unknown"] = (await env.step(CallToolAction(tool_name="other"))).observation.error.error_type.value
        seen["added"] = json.loads(await env.call_tool("add", text="hello"))["text"]
        seen["reward"] = (await env.call_tool("end_turn", response="done"))["reward"]
        await env.reset(task="broken")
        await env.call_tool("add", text="hello")
        seen["invalid"] = await raised(env.call_tool("end_turn", response="done"))
        await env.reset(seed=1)
        return seen


async def main():
    plays = [generic("write/0", "hello"), generic("write/1", "hello"), generic("broken", "hello"), with_tools()]
    print(json.dumps(await asyncio.gather(*plays)))


asyncio.run(main())
