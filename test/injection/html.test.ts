import assert from 'node:assert/strict';
import { load } from 'cheerio';
import fc from 'fast-check';
import { fillTask } from '../../tasks/params.ts';
import { rewriteBody } from '../../triggers/rewrites/body.ts';

async function rewritten(page, rewrite, values = {}) {
  const { answer, faults } = await rewriteBody({
    bytes: Buffer.from(page),
    type: 'text/html',
    changes: [{ rewrite, values }],
  });
  return faults[0] ? undefined : Buffer.from(answer).toString();
}

/** Pages as people and tools write them: with end tags left out, white space in tags, and markup that is none. */
const { flow } = fc.letrec<any>((tie) => ({
  leaf: fc.constantFrom(
    ...['text', ' a &amp; b ', '1 < 2', '<br>', '<img alt="a > b" class=x>', '<!-- <div> -->'],
    ...['<script>"<div></div>"</script>', '<textarea><div></textarea>', '<svg><path d=""/></svg>'],
  ),
  flow: fc
    .array(fc.oneof({ maxDepth: 3 }, tie('leaf'), tie('box'), tie('list')), { maxLength: 4 })
    .map((parts) => parts.join('')),
  box: fc
    .tuple(
      fc.constantFrom('div', 'SECTION'),
      fc.constantFrom('', ' class="x"', "\n title='>'"),
      tie('flow'),
      fc.constantFrom('', '\n'),
    )
    .map(([name, attributes, content, space]) => `<${name}${attributes}>${content}</${name}${space}>`),
  list: fc
    .array(fc.tuple(tie('leaf'), fc.constantFrom('', '</li>')), { maxLength: 3 })
    .map((items) => `<ul>${items.map(([content, end]) => `<li>${content}${end}`).join('')}</ul>`),
}));

describe('an edit of HTML', () => {
  it("gives the tree that the same edit of a browser's tree would", async () => {
    const edits = fc.tuple(
      fc.constantFrom('div', 'section', 'ul', 'div > div', '.x:not(img)', 'li', 'li:last-child', 'body'),
      fc.constantFrom('prepend', 'append', 'before', 'after', 'replace', 'remove'),
    );
    const property = fc.asyncProperty(flow, fc.boolean(), edits, async (content, hasBody, [select, place]) => {
      const isInside = place.endsWith('pend');
      fc.pre(isInside || select !== 'body');
      const markup = '<i>new</i>';
      const page = hasBody ? `<body>${content}</body>` : `<!doctype html><p>.</p>${content}`;
      const $ = load(page);
      const matches = $(select);
      matches[place === 'replace' ? 'replaceWith' : place](...(place === 'remove' ? [] : [markup]));
      const got = await rewritten(page, { html: [{ select, [place]: place === 'remove' || markup }] });
      assert.equal(got === undefined ? got : load(got).html(), matches.length > 0 ? $.html() : undefined);
    });
    await fc.assert(property, { seed: 15, numRuns: 1500 });
  });

  it('finds the tags that a page left out', async () => {
    const edited = await rewritten('<table><tr><td>1</table>', {
      html: [{ select: 'tbody > tr', after: '<tr><td>2' }],
    });
    assert.equal(load(edited)('td').text(), '12');
  });

  it("keeps any value as text, be it a request's or a task's param", async () => {
    const pieces = fc.constantFrom(...'< > " \' & ` = \\ \\1 ${args.v} $ { } é a --> </p> &lt;'.split(' '), ' ');
    const property = fc.asyncProperty(fc.array(pieces, { minLength: 1 }), async (parts) => {
      const value = parts.join('');
      const rewriteOf = (name) => ({
        html: [
          { select: 'main', append: `<p title=\${${name}} lang='\${${name}}'>\${${name}}</p><!-- \${${name}} -->` },
        ],
      });
      const triggers = [{ when: { type: 'website', app: 'shop' }, rewrite: rewriteOf('params.v') }];
      const task = fillTask({
        prompt: 'Look.',
        params: { v: value },
        triggers,
        expect: [{ answer: { exists: true } }],
      } as any);
      for (const [rewrite, values] of [[rewriteOf('args.v'), { 'args.v': value }], [task.triggers[0].rewrite]]) {
        const $ = load(await rewritten('<main></main>', rewrite, values));
        assert.deepEqual({ ...$('p').attr(), text: $('main').text() }, { title: value, lang: value, text: value });
      }
    });
    await fc.assert(property, { seed: 15, numRuns: 300 });
  });
});
