const PATHS = {
  box: 'M8 1.5 14 4.5v7L8 14.5 2 11.5v-7zM2 4.5l6 3 6-3M8 7.5v7',
  branch: 'M2 8h4c3 0 2-4.5 5-4.5h3M6 8h8M6 8c3 0 2 4.5 5 4.5h3',
  bolt: 'M9 1.5 3 9h4.5L7 14.5 13 7H8.5z',
  clock: 'M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5zM8 4.5V8l2.5 1.5',
  tick: 'M2.5 8.5 6 12l7.5-8',
  grid: 'M2.5 2.5h11v11h-11zM2.5 8h11M8 2.5v11',
  exit: 'M6.5 2.5h-4v11h4M6 8h8M11 5l3 3-3 3',
  external: 'M5 11l6-6M6 5h5v5',
};

export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
