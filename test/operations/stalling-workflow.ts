export const stalls = async () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5500);
