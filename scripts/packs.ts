import type { Plugin } from 'esbuild';

/** Large packages that few runs need. Each group is a script of its own in dist/, loaded on first use. */
export const packs: Readonly<Record<string, readonly string[]>> = {
  screen: ['ink', 'react', 'react/jsx-runtime'],
  mqtt: ['mqtt'],
  redis: ['ioredis'],
  nats: ['@nats-io/transport-node'],
};

/** The source of a pack: it hands its packages to the launcher, by name. */
export function packEntry(packages: readonly string[]): string {
  return packages.map((name, at) => `import * as p${at} from '${name}'; __provided['${name}'] = p${at};`).join('\n');
}

/** Puts a module that loads its pack in the place of each such package. */
export const fromPacks: Plugin = {
  name: 'from-packs',
  setup(build) {
    const packOf = (path: string): string | undefined => Object.keys(packs).find((name) => packs[name]?.includes(path));
    build.onResolve({ filter: /^[@a-z]/ }, ({ path }) => (packOf(path) ? { path, namespace: 'pack' } : undefined));
    build.onLoad({ filter: /./, namespace: 'pack' }, async ({ path }) => {
      const names = Object.keys(await import(path)).filter((name) => /^\w+$/.test(name));
      const exported = names.map(
        (name, at) => `const e${at} = /* @__PURE__ */ get('${name}'); export { e${at} as ${name} };`,
      );
      const head = `const all = (await __load('${packOf(path)}'))['${path}']; const get = (name) => all[name];`;
      return { contents: [head, ...exported].join('\n') };
    });
  },
};
