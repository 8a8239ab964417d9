import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { listen } from '../activities/a2a-agents.ts';

export const RECEIVER_SECRET = `whsec_${Buffer.alloc(32, 9).toString('base64')}`;

/** Keeps the posts that the Standard Webhooks library accepts. `answer` gives a status, or writes the response itself. */
export async function resultReceiver(answer: any = () => 204) {
  const posts = [];
  const server = await listen(async (request, response) => {
    const message: any = new Webhook(RECEIVER_SECRET).verify(await text(request), request.headers);
    posts.push({ ...message, id: request.headers['webhook-id'], path: request.url });
    const status = answer(posts.length, response);
    if (status) response.writeHead(status).end();
  });
  return { ...server, posts };
}
