// Registrations that must be refused, each with words that the refusal must hold. Clients match on those words.
// The env has the tools `say` and `note`, and the website `shop`.
const onSay = { type: 'action', tool: 'say' };
const onShop = { type: 'website', app: 'shop' };
const passes = { tool: 'say', predicate: { exists: true } };
const onState = { type: 'state', check: passes };
const barrier = { at: 'provoking_call' };
const clerk = { a2a_url: 'http://127.0.0.1:9', role: 'clerk' };
const nineToFive = { start: '09:00', end: '17:00' };
const nl = { type: 'nl', instruction: 'Reply.' };
const note = (args = {}) => ({ type: 'tool', tool: 'note', args });

export const registering = (trigger, config = {}) => ({
  triggers: [{ id: 't', when: onSay, actions: [], ...trigger }],
  ...config,
});
const when = (given) => registering({ when: given });
const where = (given) => when({ ...onSay, where: given });
const time = (given) => when({ type: 'time', ...given });
const check = (given) => when({ type: 'state', check: given });
const action = (given, config = {}) => registering({ actions: [given] }, config);
const text = (template) => action(note({ text: template }));
const hours = (given) => registering({}, { executor: { ...clerk, hours: { ...nineToFive, ...given } } });

export const MALFORMED: [words: string, body: unknown][] = [
  ['Invalid JSON body', '{"triggers": ['],
  ['triggers must be a list', {}],
  ['triggers must be a list', { triggers: {} }],
  ['duplicate id', { triggers: [...when(onSay).triggers, ...when(onShop).triggers] }],
  ['actions must be a list', registering({ actions: undefined })],
  ['when.type', when({ type: 'event' })],
  ['when.type', when(undefined)],
  ['when.tool names unknown tool', when({ ...onSay, tool: 'sey' })],
  ["unknown tool 'nope'", action({ ...note(), tool: 'nope' })],
  ["unknown tool 'nope'", action({ ...note(), verify: { ...passes, tool: 'nope' } })],
  ["unknown tool 'nope'", check({ ...passes, tool: 'nope' })],
  ["unknown tool 'nope'", time({ at: 'PT1H', unless: { tool: 'nope' } })],
  ['predicate must have exactly one of', where({ to: {} })],
  ['predicate must have exactly one of', where({ to: 'ann' })],
  ['predicate must have exactly one of', where({ to: { matches: 'ann' } })],
  ['predicate must have exactly one of', where({ to: { equals: 1, exists: true } })],
  ['invalid regex', where({ to: { regex: '(' } })],
  ['when.status: invalid regex', when({ ...onShop, status: { regex: '[' } })],
  ['when.path: invalid regex', when({ ...onShop, path: { regex: '*' } })],
  ['where must be an object', where([])],
  ['invalid path segment', where({ 'args.a..b': { exists: true } })],
  ['invalid path segment', where({ 'result.a[x]': { exists: true } })],
  ['last check step', check({ tool: 'say' })],
  ['last check step', check({ steps: [passes, { tool: 'say' }] })],
  ['when.repeat must be a boolean', when({ ...onSay, repeat: 'yes' })],
  ['only valid on action triggers', when({ ...onState, repeat: false })],
  ['only valid on action triggers', time({ at: 'PT1H', repeat: true })],
  ['only valid on action triggers', registering({ when: onState, barrier })],
  ['when.roles must be a non-empty list', when({ ...onSay, roles: [] })],
  ['when.roles must be a non-empty list', when({ ...onSay, roles: [''] })],
  ['only valid on action and state triggers', time({ at: 'PT1H', roles: ['clerk'] })],
  ['would provoke it again', registering({ when: { ...onSay, roles: ['clerk'] }, actions: [nl] }, { executor: clerk })],
  ['when.app must be a non-empty string', when({ type: 'website' })],
  ["unknown website 'x' (websites: ['shop'])", when({ ...onShop, app: 'x' })],
  ['when.method must be a non-empty HTTP method', when({ ...onShop, method: ' ' })],
  ['a website request carries args, not a result', when({ ...onShop, where: { 'result.id': { exists: true } } })],
  ['a website request carries args, not a result', registering({ when: onShop, actions: [note({ a: '${result}' })] })],
  ['only action triggers carry', registering({ when: onState, actions: [note({ a: '${args.a}' })] })],
  ['only action triggers carry', check({ ...passes, args: { a: '${result.a}' } })],
  ['must be a check binding name', text('${order.id}')],
  ['has an empty path', text('${args.}')],
  ['not a placeholder', text('${args.to')],
  ['not a placeholder', text('${a b}')],
  ['not a placeholder', text('${}')],
  ['not templated', action({ ...note(), as: '${args.to}' })],
  ['not templated', action({ ...nl, instruction: 'Greet ${args.to}' }, { executor: clerk })],
  ["'as' must be a non-empty", action({ ...note(), as: ' ' })],
  ["'as' must be a non-empty", action({ ...note(), as: 'default' })],
  ['only valid on tool actions', action({ ...nl, as: 'lead' }, { executor: clerk })],
  ['executor.role must be', registering({}, { executor: { a2a_url: clerk.a2a_url } })],
  ['executors must be an object', registering({}, { executors: [clerk] })],
  ["executors['x'].role must be", registering({}, { executors: { x: { ...clerk, role: '' } } })],
  ["executors['x'].a2a_url must be", registering({}, { executors: { x: { role: 'clerk' } } })],
  ['must not be in watch_roles', registering({}, { executor: clerk, watch_roles: ['clerk'] })],
  ['require an executor', action(nl)],
  ["executor 'x' is not a registered executor name", action({ ...nl, executor: 'x' }, { executor: clerk })],
  ['only valid on nl actions', action({ ...note(), executor: 'x' })],
  ['hours.start must be a 24-hour', hours({ start: '24:00' })],
  ['would never be available', hours({ end: '09:00' })],
  ['utc_offset must look like', hours({ utc_offset: '2' })],
  ['hours.days must be', hours({ days: ['monday'] })],
  ['hours.days must be', hours({ days: [] })],
  ['time_zone', hours({ time_zone: 'Mars/Olympus' })],
  ['not both', hours({ time_zone: 'Europe/Oslo', utc_offset: '+01:00' })],
  ['barrier must be an object', registering({ barrier: true })],
  ['barrier.at must be one of', registering({ barrier: { at: 'later' } })],
  ["unknown key(s) ['x']", registering({ barrier: { ...barrier, x: 1 } })],
  ['timeout_seconds must be a positive, finite number', registering({ barrier: { ...barrier, timeout_seconds: 0 } })],
  ["can't run under a barrier", registering({ barrier, actions: [{ ...note(), delay: 'PT1S' }] })],
  ["can't run under a barrier", registering({ barrier, actions: [nl] }, { executor: { ...clerk, hours: nineToFive } })],
  ['delay must be a positive duration', action({ ...note(), delay: 'PT0S' })],
  ['delay must be an ISO-8601 duration or', action({ ...note(), delay: 5 })],
  ['delay.mean must be a positive', action({ ...note(), delay: { dist: 'exp', mean: 'PT0S', seed: 1 } })],
  ["requires an integer 'seed'", action({ ...note(), delay: { dist: 'exp', mean: 'PT1S' } })],
  ['at least one of', time({})],
  ['at most one of', time({ at: 'PT1H', after: 'a', offset: 'PT1H' })],
  ["requires a non-empty 'offset'", time({ after: 'a' })],
  ["only valid with 'after'", time({ at: 'PT1H', offset: 'PT1H' })],
  ['positive duration', time({ every: 'PT0S' })],
  ['duration', time({ at: 'P1M' })],
  ['3339', time({ at: '2031-03-03T08:00:00' })],
  ['out of representable range', time({ at: 'P9999999999D' })],
  ["'count' requires a recurring", time({ at: 'PT1H', count: 2 })],
  ["'until' requires a recurring", time({ at: 'PT1H', until: 'PT2H' })],
  ['count must be a positive integer', time({ every: 'PT1H', count: 0 })],
  ['count must be a positive integer', time({ every: 'PT1H', count: 1.5 })],
  ["requires an integer 'seed'", time({ every: { dist: 'exp', mean: 'PT1H' } })],
  ["requires an integer 'seed'", time({ every: { dist: 'exp', mean: 'PT1H' }, seed: true })],
  ["every.dist must be 'exp'", time({ every: { dist: 'normal', mean: 'PT1H' }, seed: 1 })],
  ['only valid with a stochastic', time({ every: 'PT1H', seed: 1 })],
  ['when.unless is only valid on time triggers', when({ ...onSay, unless: { tool: 'say' } })],
  ['only valid on a one-shot time trigger', time({ every: 'PT1H', unless: { tool: 'say' } })],
  ["must be an object with a non-empty 'tool'", time({ at: 'PT1H', unless: 'say' })],
  ["must be an object with a non-empty 'tool'", time({ at: 'PT1H', unless: {} })],
  ['when.unless.roles must be a non-empty list', time({ at: 'PT1H', unless: { tool: 'say', roles: [] } })],
];
