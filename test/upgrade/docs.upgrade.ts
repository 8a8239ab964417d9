import { docsOf, loadConfigs, runExamples } from '../docs/examples.ts';
import { buildRelease } from './release.ts';

describe("the examples in the last release's docs, on this build", () => {
  const docs = docsOf(buildRelease);

  it('show only configs that load', () => loadConfigs(docs));
  runExamples(docs);
});
