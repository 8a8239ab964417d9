import { Command } from 'commander';
import type { Answer } from '../../client/index.ts';
import { type RemoteOptions, remote } from '../remote/command.ts';
import { note, show } from '../remote/terminal.ts';

/** Standard output holds the bearer alone, for a script to capture. */
function showToken(options: RemoteOptions, account: Answer<'createAccount'>): void {
  if (!options.json) note(`The bearer of ${account.name}, shown only this once:`);
  show(options, account, () => [account.token]);
}

export function accountCommand(): Command {
  const account = new Command('account').description('make accounts, which see only their own automations');
  remote(
    account.command('create <name>').description('create an account and print its bearer'),
    async (cue, options, name: string) => showToken(options, await cue.call('createAccount', { body: { name } })),
  );
  remote(
    account.command('rotate <name>').description("replace an account's bearer; the old one stops at once"),
    async (cue, options, name: string) => showToken(options, await cue.call('rotateAccountToken', { name })),
  );
  return account;
}
