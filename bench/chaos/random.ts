import { MersenneTwister19937, Random } from 'random-js';

/** Each user of chance gets a stream of its own, so that timing does not change what it draws. */
export function randomStreams(seed: number): () => Random {
  let streams = 0;
  return () => new Random(MersenneTwister19937.seedWithArray([seed, streams++]));
}
