// The frames of a session's WebSocket.
import type { Context } from 'koa';
import type { Logger } from 'pino';
import { type WebSocket, WebSocketServer } from 'ws';
import { asRefusal } from '../../api/errors.ts';
import { isObject, Refusal } from '../../lib/issues.ts';
import { readValue } from '../../triggers/paths.ts';
import { errorCodeOf, MAX_MESSAGE_BYTES, SessionError, type StepResult } from './protocol.ts';
import { answerRpc, callInSession, type RpcMethods, toolList } from './rpc.ts';
import type { Session } from './session.ts';
import type { OpenSession } from './sessions.ts';

const NORMAL_CLOSURE = 1000;
const POLICY_VIOLATION = 1008;
/** A client reads the error frame as the answer to its first message, and would reconnect if the socket had closed. */
const REFUSED_SOCKET_MS = 5000;

const handshakes = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_MESSAGE_BYTES });

function errorFrame(error: unknown, log: Logger): object {
  const refusal = asRefusal(error, log);
  return { type: 'error', data: { message: refusal.message, code: errorCodeOf(refusal) } };
}

async function step(session: Session, action: unknown): Promise<StepResult> {
  if (isObject(action) && action.type === 'list_tools')
    return { observation: { tools: await session.listTools() }, reward: null, done: session.state().done };
  if (!isObject(action) || action.type !== 'call_tool')
    throw new Refusal("an action's type must be 'list_tools' or 'call_tool'");
  const { reward, done, ...answer } = await session.callTool(action.tool_name, action.arguments);
  const tool_name = typeof action.tool_name === 'string' ? action.tool_name : '';
  return { observation: { tool_name, ...answer }, reward, done };
}

/** Undefined for `close`. */
async function answerFrame(session: Session, text: string, log: Logger): Promise<object | undefined> {
  const frame = readValue(text);
  if (!isObject(frame)) throw new SessionError('INVALID_JSON', 'a frame must be a JSON object');
  switch (frame.type) {
    case 'reset':
      return { type: 'observation', data: await session.reset(frame.data) };
    case 'step':
      return { type: 'observation', data: await step(session, frame.data) };
    case 'state':
      return { type: 'state', data: session.state() };
    case 'mcp': {
      const methods: RpcMethods = {
        'tools/list': async () => toolList(await session.listTools()),
        'tools/call': (params) => callInSession(session, params),
      };
      return { type: 'mcp', data: await answerRpc(frame.data, methods, log) };
    }
    case 'close':
      return undefined;
    default:
      throw new SessionError('UNKNOWN_TYPE', "a frame's type must be 'reset', 'step', 'state', 'mcp' or 'close'");
  }
}

function serveFrames(socket: WebSocket, open: OpenSession, log: Logger): void {
  const close = (): void => void open.close();
  open.attach(() => socket.close(NORMAL_CLOSURE));
  socket.on('error', close).on('close', close);
  socket.on('message', (data) => {
    if (open.isFull) {
      socket.close(POLICY_VIOLATION, 'too many frames are waiting for an answer');
      return close();
    }
    const reply = async (session: Session): Promise<void> => {
      const frame = await answerFrame(session, data.toString(), log).catch((error) => errorFrame(error, log));
      if (!frame) return close();
      // Answers do not pile up here for a client that reads none.
      await new Promise((sent) => socket.send(JSON.stringify(frame), sent));
    };
    open.inTurn(reply).catch(close);
  });
}

export function serveSocket(ctx: Context, sessionFor: () => OpenSession, log: Logger): void {
  if (!(ctx.req as { upgrade?: boolean }).upgrade) throw new Refusal('this route takes a WebSocket', { status: 426 });
  ctx.respond = false;
  ctx.res.detachSocket(ctx.req.socket);
  handshakes.handleUpgrade(ctx.req, ctx.req.socket, Buffer.alloc(0), (socket) => {
    socket.on('error', () => {});
    try {
      serveFrames(socket, sessionFor(), log);
    } catch (error) {
      const close = (): void => socket.close(POLICY_VIOLATION);
      socket.once('message', close).send(JSON.stringify(errorFrame(error, log)));
      setTimeout(close, REFUSED_SOCKET_MS).unref();
    }
  });
}
