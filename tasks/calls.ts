import { isObject } from '../lib/issues.ts';
import { callLabel, whenLabel } from '../triggers/labels.ts';
import { type Call, isWrite, provokingOf } from '../triggers/matching/calls.ts';
import { type Clause, clausesOf, whereClauses } from '../triggers/matching/clauses.ts';
import { readValue } from '../triggers/paths.ts';
import type { CallPattern, When } from '../triggers/schema/when.ts';
import type { Evidence } from './evidence.ts';
import type { Count } from './expectations.ts';
import type { GradedCheck } from './shapes.ts';
import { AT_LEAST_ONE, counted, isWithin, listed, rangeLabel, rangeOf } from './wording.ts';

type Line = Evidence['trajectory'][number];

/** `isUnanswered`: it may have been acted on, as when the agent hung up or cancelled it. */
export type AgentCall = Call & { isUnanswered: boolean };

function toolCallOf(line: Line, ending: Line | undefined): AgentCall {
  const { function_name, arguments: args } = line.tool_call as { function_name: string; arguments: unknown };
  const result = isObject(ending?.tool_call_result) ? ending.tool_call_result : undefined;
  return {
    source: 'tool',
    tool: function_name,
    role: line.role as string,
    args,
    isUnanswered: !result,
    isError: !result || result.isError === true,
    // Parsed only for a pattern that reads it.
    get result() {
      const blocks = (result?.content ?? []) as { text?: string }[];
      return readValue(blocks.flatMap(({ text }) => text ?? []).join('\n'));
    },
  };
}

/** The agent's own requests and tool calls. */
export function agentCalls(trajectory: Line[]): AgentCall[] {
  const endings = new Map(trajectory.map((line) => [line.tool_call_event_id, line]));
  return trajectory.flatMap((line): AgentCall | AgentCall[] => {
    // /svc/ is the operator's way in, unless the line says otherwise.
    if ((line.actor ?? (line.route === 'svc' ? 'operator' : 'agent')) !== 'agent') return [];
    if (line.event_type === 'tool_call') return toolCallOf(line, endings.get(line.event_id));
    if (line.event_type !== 'http_request') return [];
    const { service: app, method, stands_for: standsFor, path, op, status, role } = line;
    const isUnanswered = line.unanswered === true;
    return { source: 'website', app, method, standsFor, path, op, status, role, isUnanswered } as AgentCall;
  });
}

const needsAnswer = ({ stage }: Clause): boolean => stage === 'status' || stage === 'result';

function clausesFor({ where, ...pattern }: CallPattern): Clause[] {
  const anyRole = ({ name }: Clause): boolean => name !== 'role' || pattern.roles !== undefined;
  // The trajectory has arguments as they were sent, so they are read as a site's are: "500" equals 500.
  return [...clausesOf(pattern, []).filter(anyRole), ...whereClauses({ app: '', where })];
}

export function gradeCall(pattern: CallPattern, count: Count = AT_LEAST_ONE, calls: AgentCall[]): GradedCheck {
  const [target, ...clauses] = clausesFor(pattern) as [Clause, ...Clause[]];
  const range = rangeOf(count);
  const matching: Call[] = [];
  // These count against a limit, or hanging up would hide a forbidden write.
  const unsure: Call[] = [];
  let nearest: { call: Call; failed: Clause[]; distance: number } | undefined;
  for (const call of calls.filter(target.test)) {
    const failed = clauses.filter((clause) => !clause.test(call));
    if (failed.length > 0 && call.isUnanswered && isWrite(call) && failed.every(needsAnswer)) unsure.push(call);
    const distance = failed.reduce((sum, { stage }) => sum + (stage === 'target' ? 1.5 : 1), 0);
    if (distance === 0) matching.push(call);
    else if (!nearest || distance < nearest.distance) nearest = { call, failed, distance };
  }
  const label = (call: Call): string => callLabel(provokingOf(call));
  const missOf = ({ call, failed }: NonNullable<typeof nearest>): string =>
    `${label(call)}: ${listed(failed, (clause) => `${clause.name} is ${clause.got(call)} (wanted ${clause.wanted})`)}`;
  const conditions = clauses
    .filter(({ name }) => /^(where\.|role$)/.test(name))
    .map(({ name, wanted }) => `${name} ${wanted}`);
  const mayBeOver = unsure.length > 0 && matching.length + unsure.length > range.max;
  const unanswered = mayBeOver ? `, and with no answer, which may have landed: ${listed(unsure, label)}` : '';
  return {
    holds: isWithin(matching.length, range) && !mayBeOver,
    wanted: `${rangeLabel(range, 'call')} of ${whenLabel(pattern as When)}${conditions.length > 0 ? ` with ${conditions.join(', ')}` : ''}`,
    found: `${counted(matching.length, 'such call')}${matching.length > 0 ? `: ${listed(matching, label)}` : ''}${unanswered}`,
    nearest: nearest && matching.length < range.min ? missOf(nearest) : undefined,
  };
}
