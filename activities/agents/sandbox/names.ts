import { isLocalhost } from './addresses.ts';

const HEADER_BYTES = 12;
const TYPE_A = 1;
/** Addresses from 127.128.0.1 on, which programs do not pick for themselves. */
const FIRST_ADDRESS = 0x7f80_0001;
const MAX_NAMES = 65_536;

/**
 * The sandbox's name server. It gives each name a loopback address of its own, so the address that a connection
 * arrives at says which host the agent wants. No question leaves the machine.
 */
export class Names {
  private readonly addresses = new Map<string, number[]>();
  private readonly hosts = new Map<string, string>();

  hostAt(address: string): string {
    return this.hosts.get(address) ?? address;
  }

  /** Messages are those of RFC 1035, section 4.1. Undefined for one that cannot be read. */
  answer(query: Buffer): Buffer | undefined {
    const labels: string[] = [];
    let at = HEADER_BYTES;
    for (let length = query[at]; length; length = query[at]) {
      labels.push(query.toString('latin1', at + 1, at + 1 + length));
      at += 1 + length;
    }
    const end = at + 5;
    const host = labels.join('.').toLowerCase();
    if (end > query.length || !/^[\w.-]{1,253}$/.test(host)) return undefined;
    const address = query.readUInt16BE(at + 1) === TYPE_A ? this.addressOf(host) : undefined;
    const header = [...query.subarray(0, 2), 0x81, 0x80, 0, 1, 0, address ? 1 : 0, 0, 0, 0, 0];
    // The question's name, type A, class IN, a life of 60 s, and four bytes.
    const record = address ? [0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 60, 0, 4, ...address] : [];
    return Buffer.from([...header, ...query.subarray(HEADER_BYTES, end), ...record]);
  }

  private addressOf(host: string): number[] | undefined {
    if (isLocalhost(host)) return [127, 0, 0, 1];
    if (!this.addresses.has(host) && this.addresses.size < MAX_NAMES) {
      const address = [24, 16, 8, 0].map((shift) => ((FIRST_ADDRESS + this.addresses.size) >> shift) & 0xff);
      this.addresses.set(host, address);
      this.hosts.set(address.join('.'), host);
    }
    return this.addresses.get(host);
  }
}
