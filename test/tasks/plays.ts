// Makes reports with the code that real sites use, from a list of writes.
import { grade } from '../../tasks/grade.ts';
import { fillTask } from '../../tasks/params.ts';
import { History } from '../../upstreams/state/history.ts';

export const SETTINGS = { seed: 14, numRuns: 200 };

/** A write is [actor, collection, id, fields]. Null fields remove the record. */
export function played(writes, seed = {}) {
  const history = new History();
  const rows = new Map();
  for (const [collection, list] of Object.entries<any[]>(seed))
    for (const row of list) rows.set(`${collection}/${row.id}`, row);
  for (const [actor, collection, id, fields] of writes) {
    const before = rows.get(`${collection}/${id}`) ?? null;
    const after = fields && { ...before, id, ...fields };
    rows.set(`${collection}/${id}`, after);
    if (JSON.stringify(before) !== JSON.stringify(after))
      history.add({ collection, key: String(id), hasKey: true, before, after }, actor);
  }
  return { shop: history.report() };
}

export const graded = (spec, { sites = played([]), problems = [], triggers = [], ...rest }: any = {}) =>
  grade(fillTask({ prompt: 'Do it.', ...spec }), {
    report: { sites, problems, triggers },
    trajectory: [],
    asked: {},
    ...rest,
  });

export const equal = (fields) => Object.fromEntries(Object.entries(fields).map(([name, equals]) => [name, { equals }]));

export const wants = (kind, fields, more = {}) => ({
  site: 'shop',
  collection: 'orders',
  [kind]: equal(fields),
  ...more,
});

export const missOf = ({ checks }) => checks.find(({ holds }) => !holds);
