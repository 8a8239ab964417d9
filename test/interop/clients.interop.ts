// Python's own clients, pointed at our gateway.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { scratchDir } from '../support/services.ts';
import { newEnv, TOKEN } from '../support/stack.ts';
import { startMcpServer } from '../support/upstreams.ts';
import { pythonBin } from './python.ts';
import { barrier, onCall, tool } from './transcript.ts';

/** Runs the script's `main` with `input` as keyword arguments, and gives what it returns. */
async function runPython(script, input) {
  const program = `import asyncio, json, sys\n${script}\nprint(json.dumps(asyncio.run(main(**json.loads(sys.argv[1])))))`;
  const options = { env: { HOME: scratchDir() } };
  const python = join(pythonBin(), 'python');
  return JSON.parse((await promisify(execFile)(python, ['-c', program, JSON.stringify(input)], options)).stdout);
}

const MCP_CLIENT = `
import httpx
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

async def main(url, headers):
    async with httpx.AsyncClient(headers=headers, timeout=30) as http:
        async with streamable_http_client(url, http_client=http) as (read, write, _), ClientSession(read, write) as session:
            async def names():
                return sorted(tool.name for tool in (await session.list_tools()).tools)
            await session.initialize()
            before = await names()
            sent = await session.call_tool("send", {"text": "é", "price": 2.0})
            refused = await session.call_tool("send", {})
            return [before, sent.content[0].text, await names(), refused.isError, refused.content[0].text]
`;

const REGISTRATION_STEP = `
import httpx
from agent_env.env.env import DeployedEnv
from agent_env.task_step.context import TaskStepContext
from agent_env.task_step.task_steps.register_env_triggers import RegisterEnvTriggersStep

async def main(url, triggers):
    card_url = f"{url}/.well-known/agent-env.json"
    env = DeployedEnv(env_id="e", env_version=1, environment_card_url=card_url, environment_card=httpx.get(card_url).json())
    await env.invoke("urn:agentenv:clock/v1", "set_time", {"virtual_time": "2031-03-03T08:00:00Z"})
    step = RegisterEnvTriggersStep("s", 1, "e", triggers, await_fired=["opening"], await_timeout_seconds=30)
    context = await step.execute(TaskStepContext(deployed_envs=[env]))
    return [env.mcp_url, context.metadata["env_trigger_registrations"][0]["awaited"]]
`;

describe('Python clients', () => {
  it('the official MCP client lists and calls tools under its role, and provokes triggers', async () => {
    const mail = await startMcpServer({ send: ({ text }) => `sent ${text}`, note: () => {} });
    const actions = [
      tool('note', { text: '${result} at ${args.price}' }),
      { type: 'permission', action: 'disable', role: 'buyer', tools: ['send'] },
    ];
    const env = await newEnv({
      servers: { mail: { url: mail.url } },
      watch_roles: ['buyer'],
      triggers: [{ id: 'once', when: onCall('send'), barrier, actions }],
    });
    assert.deepEqual(await runPython(MCP_CLIENT, { url: `${env.url}/mcp`, headers: await env.as('buyer') }), [
      ['note', 'send'],
      'sent é',
      ['note'],
      true,
      "Tool 'send' is disabled for role 'buyer'",
    ]);
    assert.equal(mail.calls[0].meta['agentenv.io/role'], 'buyer');
    assert.deepEqual(mail.argsOf('note'), [{ text: 'sent é at 2.0' }]);
  });

  it("the framework's registration step finds its routes and features on our card", async () => {
    const mail = await startMcpServer({ send: () => {}, note: () => {} });
    const env = await newEnv({ servers: { mail: { url: mail.url } } });
    const triggers = [
      { id: 'opening', when: { type: 'time', at: 'PT0S' }, actions: [tool('note', { n: 1 }, { delay: 'PT0.1S' })] },
      { id: 'deadline', when: { type: 'time', at: 'P1D', unless: { tool: 'send' } }, actions: [] },
      { id: 'heard', when: onCall('send', { roles: ['clerk'] }), actions: [] },
    ];
    const url = env.url.replace('//', `//:${TOKEN}@`);
    assert.deepEqual(await runPython(REGISTRATION_STEP, { url, triggers }), [`${url}/mcp`, { opening: 'fired' }]);
    assert.deepEqual(mail.argsOf('note'), [{ n: 1 }]);
  });
});
