export const shellWord = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export const webhookCurl = (url: string, secret: string): string =>
  `curl -H ${shellWord(`Authorization: Bearer ${secret}`)} -d 'Hello' ${shellWord(url)}`;
