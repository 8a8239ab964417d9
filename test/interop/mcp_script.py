"""Runs one script against the MCP server at the URL that it is given, and prints all that it saw."""
import asyncio
import json
import sys

from mcp import ClientSession, McpError, types
from mcp.client.streamable_http import streamable_http_client

DOCUMENT = "demo://resource/static/document/features.md"
CALLS = {
    "echo": {"message": "Zoë"},
    "get-sum": {"a": "not a number"},
    "get-tiny-image": {},
    "get-structured-content": {"location": "Chicago"},
    "trigger-sampling-request": {"prompt": "hi"},
    "trigger-elicitation-request": {},
    "get-roots-list": {},
}


async def sample(_context, params):
    text = types.TextContent(type="text", text=f"a sample for {params.messages[0].content.text}")
    return types.CreateMessageResult(model="m", role="assistant", content=text)


async def elicit(_context, _params):
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def list_roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///project")])


async def main(url):
    seen = {"progress": []}
    updated, logged = asyncio.Event(), asyncio.Event()

    async def hear(message):
        told = getattr(message, "root", None)
        if isinstance(told, types.ResourceUpdatedNotification):
            seen["updated"] = str(told.params.uri)
            updated.set()
        if isinstance(told, types.LoggingMessageNotification) and "Received Subscribe" in told.params.data:
            logged.set()

    async def on_progress(progress, total, _message):
        seen["progress"].append([progress, total])

    async def note(name, request):
        try:
            seen[name] = (await request).model_dump(mode="json", exclude_none=True)
        except McpError as failure:
            seen[name] = failure.error.model_dump(mode="json")

    callbacks = {"sampling_callback": sample, "elicitation_callback": elicit, "list_roots_callback": list_roots}
    async with streamable_http_client(url) as (read, write, _):
        async with ClientSession(read, write, message_handler=hear, **callbacks) as session:
            await note("initialize", session.initialize())
            await note("ping", session.send_ping())
            await note("tools", session.list_tools())
            for name, arguments in CALLS.items():
                await note(name, session.call_tool(name, arguments))
            slow = {"duration": 0.3, "steps": 3}
            await note("slow", session.call_tool("trigger-long-running-operation", slow, progress_callback=on_progress))
            await note("resources", session.list_resources())
            await note("templates", session.list_resource_templates())
            for uri in [DOCUMENT, "demo://nothing"]:
                await note(uri, session.read_resource(uri))
            await note("prompts", session.list_prompts())
            await note("prompt", session.get_prompt("args-prompt", {"city": "Oslo"}))
            prompt = types.PromptReference(type="ref/prompt", name="completable-prompt")
            await note("completion", session.complete(prompt, {"name": "department", "value": "S"}))
            await note("level", session.set_logging_level("debug"))
            await note("subscribe", session.subscribe_resource(DOCUMENT))
            await session.call_tool("toggle-subscriber-updates")
            await asyncio.wait_for(asyncio.gather(updated.wait(), logged.wait()), 30)
            await session.call_tool("toggle-subscriber-updates")
    return seen


print(json.dumps(asyncio.run(main(sys.argv[1]))))
