"""Runs the guide's recipe with a mock model that always writes "hello", and prints the results."""

import json

from inspect_ai import eval
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from stagecue_task import stagecue


def answer(messages, tools, tool_choice, config):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm", "done")
    elif any(tool.name == "add" for tool in tools):
        output = ModelOutput.for_tool_call("mockllm", "add", {"text": "hello"})
    else:
        request = {"site": "notes", "method": "POST", "path": "/", "body": {"text": "hello"}}
        output = ModelOutput.for_tool_call("mockllm", "http_request", request)
    # Otherwise the mock downloads a tokenizer to count with.
    output.usage = ModelUsage()
    return output


[log] = eval(stagecue(), model=get_model("mockllm/model", custom_outputs=answer), display="none")
samples = {each.id: each.error.message if each.error else each.scores["reward"].value for each in log.samples}
print(json.dumps({"samples": samples, "accuracy": log.results and log.results.scores[0].metrics["accuracy"].value}))
