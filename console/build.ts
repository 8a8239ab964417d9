import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { BUILT_PAGE, PACKAGE_JSON } from './built-page.ts';

export async function buildConsole(): Promise<void> {
  await build({
    absWorkingDir: fileURLToPath(new URL('console/page/', PACKAGE_JSON)),
    entryPoints: ['main.tsx', 'main.css', 'index.html', 'icon.svg'],
    loader: { '.html': 'copy', '.svg': 'copy' },
    outdir: fileURLToPath(BUILT_PAGE),
    bundle: true,
    minify: true,
    format: 'esm',
  });
}
