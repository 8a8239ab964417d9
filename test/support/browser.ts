import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { chromium } from 'playwright-core';
import which from 'which';
import { atExit } from './hooks.ts';

const onPath = () =>
  ['chromium', 'chromium-browser', 'google-chrome'].map((name) => which.sync(name, { nothrow: true })).find(Boolean);

export function findChromium() {
  const found = process.env.CHROMIUM ?? onPath();
  if (found) return found;
  if (process.getuid?.() === 0 && which.sync('apt-get', { nothrow: true })) {
    execSync('apt-get update -qq && apt-get install -y -qq chromium', { stdio: 'ignore' });
    return onPath();
  }
  if (!existsSync(chromium.executablePath())) execSync('npx playwright-core install chromium', { stdio: 'inherit' });
  return chromium.executablePath();
}

let browser;

/** A page with its own cookies, in the one Chromium that serves the whole run. */
export async function newPage(options = {}) {
  if (!browser) {
    browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] });
    atExit(() => browser.close());
  }
  return browser.newPage(options);
}
