import { Failure } from '../config/errors.js';
import { homePath, readIfPresent, writePrivate } from '../config/home.js';
import { readLinks } from '../store/records.js';
import type { Store } from '../store/store.js';
import { CHAIN_START, headProblem, linkProblem } from './chain.js';
import {
  createSigningKey,
  findSigningKey,
  parseSignedHead,
  publicKeyOf,
  type SignedHead,
  signPosition,
} from './signature.js';

/** The record, or its signed head, is not as it was left. */
export class BrokenRecord extends Failure {
  constructor(problem: string) {
    super('failed', problem, 'Run "deedglass record verify". docs/RECORD.md says what to do next.');
  }
}

const headFile = () => homePath('signed-head.json');

/** The last head that this home signed. */
export function readSignedHead(): SignedHead | undefined {
  const text = readIfPresent(headFile());
  if (text === undefined) return undefined;
  const [head, key] = [parseSignedHead(text), findSigningKey()];
  if (head && key && head.public_key === publicKeyOf(key)) return head;
  throw new BrokenRecord(`${headFile()} does not hold a head signed with this home's key.`);
}

/** Signs the newest record, but only over a chain that extends the last signed head. Throws BrokenRecord otherwise. */
export async function signHead(store: Store): Promise<SignedHead | undefined> {
  const known = readSignedHead();
  const [newest] = await store.values<string>(
    store.sql`SELECT encode(hash, 'hex') FROM record ORDER BY seq DESC LIMIT 1`,
  );
  if (newest === known?.hash) return known;
  return store.read('READ COMMITTED', async (sql) => {
    // So that two signers neither make two keys nor put an older head over a newer one.
    await sql`SELECT pg_advisory_xact_lock(hashtext('deedglass.sign'), 0)`;
    const signed = readSignedHead();
    const refuse = (problem: string | undefined) => {
      if (problem) throw new BrokenRecord(problem);
    };
    if (signed) {
      const [there] = await store.values<string>(sql`SELECT encode(hash, 'hex') FROM record WHERE seq = ${signed.seq}`);
      refuse(headProblem(signed, there));
    }
    let last = signed ?? CHAIN_START;
    for await (const link of readLinks(sql, last.seq)) {
      refuse(linkProblem(last, link));
      last = link;
    }
    if (last.seq === (signed?.seq ?? 0)) return signed;
    const head = signPosition(last, findSigningKey() ?? createSigningKey());
    writePrivate(headFile(), `${JSON.stringify(head)}\n`);
    return head;
  });
}
