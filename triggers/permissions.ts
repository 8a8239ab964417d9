import { own } from '../lib/issues.ts';

/** role → tool → allowed. `*` stands for every role or every tool. */
export type ToolRules = Record<string, Record<string, boolean>>;

export interface RuleChange {
  action: 'enable' | 'disable';
  role: string;
  tools: string[] | '*';
}

export interface RoleRules {
  disabled: string[];
  allowed: string[];
}

export const toolList = (tools: RuleChange['tools']): string[] => (tools === '*' ? ['*'] : tools);

/** For a tool that its server hides by default, only a rule that names it counts. */
export function isAllowed(rules: ToolRules, role: string, tool: string, hiddenByDefault = false): boolean {
  for (const written of [own(rules, role), rules['*']]) {
    const named = own(written, tool);
    if (named !== undefined) return named;
    const general = written?.['*'];
    if (general !== undefined && !hiddenByDefault) return general;
  }
  return !hiddenByDefault;
}

export function changeRules(rules: ToolRules, { action, role, tools }: RuleChange): ToolRules {
  // Rules apply in order, and `*` replaces those before it.
  const listed = toolList(tools);
  const names = listed.slice(Math.max(listed.lastIndexOf('*'), 0));
  if (names.length === 0) return rules;
  const written = Object.fromEntries(names.map((tool) => [tool, action === 'enable']));
  const replaces = names.includes('*');
  if (role === '*' && replaces) return { '*': written };
  const roles = role === '*' ? [...Object.keys(rules), '*'] : [role];
  return {
    ...rules,
    ...Object.fromEntries(roles.map((name) => [name, { ...(!replaces && own(rules, name)), ...written }])),
  };
}

export function rulesOf(rules: ToolRules, role: string): RoleRules {
  const written = own(rules, role) ?? {};
  const tools = Object.keys(written).sort();
  return { disabled: tools.filter((tool) => !written[tool]), allowed: tools.filter((tool) => written[tool]) };
}
