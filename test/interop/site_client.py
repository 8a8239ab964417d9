"""Drives a site with the Python protocol package's own client and models, and prints what it saw."""
import asyncio
import json
import sys

from agentenv_protocol import EnvironmentCard, client

WEBSITE = "urn:agentenv:website/v1"


async def drive(url, clock_url):
    card = await client.get_card(url)
    found = (await client.get_data(url)).parts
    await client.reset_data(url)
    emptied = (await client.get_data(url)).parts
    await client.add_data(url, found)

    async def call(method, **params):
        return await client.invoke_extension(url, card, WEBSITE, params, method=method)

    refusal = None
    try:
        await call("session", unknown=1)
    except client.ExtensionCallError as error:
        refusal = error.code
    sync = {"env_get_time_url": clock_url, "timezone": "Europe/Oslo"}
    return {
        "name": EnvironmentCard.model_validate(card).name,
        "emptied": emptied[0].data,
        "state": (await call("state", sid="default"))["current_state"],
        "ready": (await call("ready"))["ready"],
        "openapi": (await call("openapi"))["openapi"],
        "cookie": (await call("session", user="someone"))["cookies"][0]["name"],
        "refusal": refusal,
        "time": (await client.invoke_extension(url, card, "urn:agentenv:clock/v1", sync))["gateway_virtual_time"],
    }


print(json.dumps(asyncio.run(drive(*sys.argv[1:]))))
