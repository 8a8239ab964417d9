import assert from 'node:assert/strict';
import { join } from 'node:path';

export const DESKTOP = { width: 1280, height: 720 };
export const PHONE = { width: 375, height: 740 };

export const on = (path, more = {}) => ({ type: 'website', app: 'shop', path: { equals: path }, ...more });
export const post = (path, more = {}) => ({ type: 'http', app: 'shop', method: 'POST', path, ...more });
export const BARRIER = { at: 'provoking_call' };

export const link = (within, name) => within.getByRole('link', { name, exact: typeof name === 'string' });

/** All of the element's text can be read, without scrolling sideways. */
export async function assertReadable(locator) {
  const faults = await locator.evaluate((element) => {
    const { left, right } = element.getBoundingClientRect();
    const cutOff = [document.documentElement, element, ...element.querySelectorAll('*:not(.track)')]
      .filter(({ clientWidth, scrollWidth }) => clientWidth > 0 && scrollWidth > clientWidth + 1)
      .map(({ tagName, className }) => `${tagName} ${className}`);
    return { cutOff, isOffScreen: left < 0 || right > innerWidth };
  });
  assert.deepEqual(faults, { cutOff: [], isOffScreen: false });
}

/** With SCREENSHOTS set to a folder, saves the page there in each size and colour scheme. */
export async function pictures(page, name) {
  if (!process.env.SCREENSHOTS) return;
  const size = page.viewportSize();
  for (const [device, viewport] of Object.entries({ desktop: DESKTOP, phone: PHONE }))
    for (const colorScheme of ['dark', 'light']) {
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme });
      const path = join(process.env.SCREENSHOTS, `${name}-${device}-${colorScheme}.png`);
      await page.screenshot({ path, fullPage: true });
    }
  await page.setViewportSize(size);
}
