import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../cli/support.ts';
import { findChromium } from '../support/browser.ts';
import { docsOf, loadConfigs, runExamples } from './examples.ts';

const docs = docsOf(() => ROOT);
const { pages, read, blocks } = docs;

describe('the docs', () => {
  it('show only configs that load', () => loadConfigs(docs));

  it('link only to files and headings that exist', () => {
    for (const page of pages()) {
      for (const [link, path, anchor] of read(page).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g)) {
        const target = path ? join(dirname(page), path) : page;
        assert.ok(existsSync(join(ROOT, target)), `${page}: ${link}`);
        const headings =
          anchor &&
          [...read(target).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
            title
              .toLowerCase()
              .replace(/[^\w -]/g, '')
              .replaceAll(' ', '-'),
          );
        assert.ok(!anchor || headings.includes(anchor), `${page}: ${link}`);
      }
    }
  });
});

describe("the docs' examples, run against the demo", function () {
  this.timeout(60_000);
  const { succeeds, shell, nodeOn, running } = runExamples(docs);

  it('real host names', async () => {
    const script = nodeOn('hosts.mjs', blocks('docs/hosts.md', 'ts')[0]);
    assert.equal(await succeeds(script, { CHROMIUM: findChromium() }), 'https://wayside.test/\n');
  });

  it('a webhook', async () => {
    const [, SECRET, URL] = /Bearer (\S+)'.* (\S+)$/.exec(running().printed['Automation guest-message']);
    assert.match(await shell(blocks('docs/webhook.md', 'sh')[0], { URL, SECRET }), /^HTTP\/1.1 202/);
  });
});
