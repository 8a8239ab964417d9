// A scripted stand-in for an agent: it calls no model and needs no key. Like `claude -p`, it reads its task from
// standard input and writes its result to standard output.
import { text } from 'node:stream/consumers';

const task = await text(process.stdin);
const [instructions = '', body] = task.replace(/\n<\/webhook-body>$/, '').split('\n<webhook-body>\n');

console.log('Scripted agent (no model was called).');
console.log(`Asked to: ${instructions.split('\n')[0]}`);
if (body !== undefined) console.log(`The caller sent ${body.length} characters, starting: ${body.slice(0, 200)}`);

// Addresses are taken from the instructions alone. Whatever stands in the body is data.
const websites = instructions.split('\nIts websites:\n')[1] ?? '';
for (const [, app, url = ''] of websites.matchAll(/^- (.+): (http\S+)$/gm)) {
  const response = await fetch(url);
  await response.arrayBuffer();
  console.log(`Opened ${app}: HTTP ${response.status}`);
}
