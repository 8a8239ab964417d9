/** One Python pattern, spelt for both engines. */
export interface Translation {
  native: RegExp;
  /** Absent when the pattern needs what RE2 lacks: lookaround, back-references or Unicode word boundaries. */
  linear?: string;
  /** Texts that every match contains. */
  literals: string[];
  /** Quantifiers and alternations. With none, a search cannot backtrack. */
  choices: number;
}

interface Token {
  native: string;
  linear?: string;
  literal?: string;
}

const WORD = '\\p{L}\\p{N}_';
const SPACE = '\\t-\\r\\x1c-\\x1f\\x85\\p{Z}';
const UNICODE_SETS: Record<string, string> = { w: WORD, d: '\\p{Nd}', s: SPACE };
const ASCII_SETS: Record<string, string> = { w: 'A-Za-z0-9_', d: '0-9', s: '\\t-\\r ' };
const CONTROLS: Record<string, string> = { a: '\x07', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

const ESCAPE = String.raw`\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|0[0-7]{0,2}|[1-3][0-7]{2}|[1-9]\d?|[^])`;
const QUANTIFIER = String.raw`(?:[*+?]|\{(?:\d+|\d*,\d*)\})[?+]?`;
const GROUP = String.raw`\(\?(?:#[^)]*\)|P=\w+\)|P?<\w+>|<?[=!]|[a-zA-Z-]*:|[^]?)`;
const CLASS = String.raw`\[\^?\]?(?:\\[^]|[^\]\\])*\]`;
const TOKEN = new RegExp(`${ESCAPE}|${CLASS}|${GROUP}|${QUANTIFIER}|[^]`, 'gu');
const CLASS_MEMBER = new RegExp(`${ESCAPE}|[^]`, 'gu');
const IS_QUANTIFIER = new RegExp(`^${QUANTIFIER}$`);

const both = (text: string): Token => ({ native: text, linear: text });

function character(literal: string): Token {
  const hex = literal.codePointAt(0)?.toString(16);
  return /^[a-zA-Z0-9]$/.test(literal)
    ? { ...both(literal), literal }
    : { native: `\\u{${hex}}`, linear: `\\x{${hex}}`, literal };
}

function escapedCharacter(text: string): Token {
  const body = text.slice(1);
  if (/^[xuU]./.test(body)) return character(String.fromCodePoint(Number.parseInt(body.slice(1), 16)));
  if (/^[0-7]/.test(body)) return character(String.fromCodePoint(Number.parseInt(body, 8)));
  if (/^[a-zA-Z]$/.test(body) && !CONTROLS[body]) throw new Error(`bad escape ${text}`);
  return character(CONTROLS[body] ?? body);
}

function characterClass(text: string, sets: Record<string, string>): Token {
  const negated = text[1] === '^';
  const members = text.slice(negated ? 2 : 1, -1).match(CLASS_MEMBER) ?? [];
  if (members.length === 0) throw new Error('unterminated character set');
  const parts: Token[] = [];
  // Neither engine can put a negated set inside a class, so those become alternatives beside it.
  const complements: string[] = [];
  for (const [index, member] of members.entries()) {
    const set = /^\\[wds]$/i.test(member) ? sets[member.slice(1).toLowerCase()] : undefined;
    if (set && /[WDS]/.test(member)) complements.push(`[^${set}]`);
    else if (set) parts.push(both(set));
    else if (member === '-' && index > 0 && index < members.length - 1) parts.push(both('-'));
    else if (member === '\\b') parts.push(character('\b'));
    else parts.push(member.startsWith('\\') ? escapedCharacter(member) : character(member));
  }
  const spell = (engine: 'native' | 'linear'): string => {
    const listed = parts.map((part) => part[engine]).join('');
    if (complements.length === 0) return `[${negated ? '^' : ''}${listed}]`;
    return `(?:${[...(listed ? [`[${listed}]`] : []), ...complements].join('|')})`;
  };
  if (negated && complements.length > 0) return { native: `(?:(?!${spell('native')})[^])` };
  return { native: spell('native'), linear: spell('linear') };
}

function escapeSequence(text: string, sets: Record<string, string>): Token {
  const letter = text.slice(1);
  const set = sets[letter.toLowerCase()];
  const word = `[${sets.w}]`;
  if (set) return both(`[${/[WDS]/.test(letter) ? '^' : ''}${set}]`);
  if (letter === 'A') return { native: '^', linear: '\\A' };
  if (letter === 'Z') return { native: '$', linear: '\\z' };
  if (letter === 'b') return { native: `(?:(?<=${word})(?!${word})|(?<!${word})(?=${word}))` };
  if (letter === 'B') return { native: `(?:(?<=${word})(?=${word})|(?<!${word})(?!${word}))` };
  return /^[1-9]\d?$/.test(letter) ? { native: `(?:${text})` } : escapedCharacter(text);
}

function group(text: string): Token {
  const name = /^\(\?P?<(\w+)>$/.exec(text)?.[1];
  if (name) return { native: `(?<${name}>`, linear: '(?:' };
  if (text.startsWith('(?P=')) return { native: `\\k<${text.slice(4, -1)}>` };
  if (text === '(?:') return both(text);
  if (/^\(\?<?[=!]$/.test(text)) return { native: text };
  throw new Error(`${text} is not supported; flags such as (?i) go at the start of the pattern`);
}

function quantifier(text: string): Token {
  if (text.length > 1 && text.endsWith('+')) throw new Error(`the possessive quantifier ${text} is not supported`);
  return both(text.replace('{,', '{0,'));
}

/** In verbose mode, white space and comments outside classes and escapes mean nothing. */
const compact = (pattern: string): string =>
  pattern.replace(new RegExp(`(${ESCAPE}|${CLASS})|\\s+|#.*`, 'gu'), (_, kept = '') => kept);

export function translate(pattern: string): Translation {
  const flags = /^(?:\(\?[aimsux]+\))*/.exec(pattern)?.[0] ?? '';
  const body = pattern.slice(flags.length);
  const texts = ((flags.includes('x') ? compact(body) : body).match(TOKEN) ?? []).filter(
    (text) => !text.startsWith('(?#'),
  );
  const sets = flags.includes('a') ? ASCII_SETS : UNICODE_SETS;
  const multiline = flags.includes('m');

  const tokens = texts.map((text, index): Token => {
    if (text === '[' || text === '\\')
      throw new Error(text === '[' ? 'unterminated character set' : 'bad escape at the end');
    if (text.startsWith('\\')) return escapeSequence(text, sets);
    if (text.startsWith('[')) return characterClass(text, sets);
    if (text.startsWith('(?')) return group(text);
    if (IS_QUANTIFIER.test(text)) return quantifier(text);
    if (text === '.') return flags.includes('s') ? { native: '[^]', linear: '(?s:.)' } : both('[^\\n]');
    if (text === '^') return multiline ? { native: '(?<![^\\n])', linear: '(?m:^)' } : both('^');
    if (text === '$' && multiline) return { native: '(?![^\\n])', linear: '(?m:$)' };
    // RE2 has to consume the final newline, which is the same only where nothing else is left to match.
    const endsMatch = text === '$' && texts.slice(index + 1).find((next) => next !== ')') === undefined;
    if (text === '$') return { native: '(?=\\n?$)', linear: endsMatch ? '\\n?\\z' : undefined };
    return '()|'.includes(text) ? both(text) : character(text);
  });

  const ignoreCase = flags.includes('i');
  return {
    native: new RegExp(tokens.map((token) => token.native).join(''), ignoreCase ? 'iu' : 'u'),
    linear: tokens.every((token) => token.linear !== undefined)
      ? (ignoreCase ? '(?i)' : '') + tokens.map((token) => token.linear).join('')
      : undefined,
    literals: ignoreCase ? [] : requiredLiterals(texts, tokens),
    choices: texts.filter((text) => text === '|' || IS_QUANTIFIER.test(text) || /^\\[1-9]|^\(\?P=/.test(text)).length,
  };
}

function requiredLiterals(texts: string[], tokens: Token[]): string[] {
  const runs = [''];
  let depth = 0;
  for (const [index, text] of texts.entries()) {
    if (text === '|' && depth === 0) return [];
    if (text.startsWith('(') && !text.endsWith(')')) depth++;
    if (text === ')') depth--;
    const literal = depth === 0 && !IS_QUANTIFIER.test(texts[index + 1] ?? '') ? tokens[index]?.literal : undefined;
    runs.push(literal === undefined ? '' : `${runs.pop()}${literal}`);
  }
  return runs.filter(Boolean);
}
