import { readLinks } from '../store/records.js';
import type { Store } from '../store/store.js';
import { headProblem } from './chain.js';
import { matchesSeal, type SealedDigests } from './digests.js';
import { BrokenRecord, readSignedHead } from './head.js';
import type { SignedHead } from './signature.js';
import { Audit, type Verdict } from './verdict.js';

interface Entry {
  kind?: string;
  body?: {
    session?: string;
    transactions?: { digest?: string };
    changes_digest?: string;
    left_out?: { digest: string };
  };
}

interface StoreVerdict {
  sessions_held: number;
  sessions_expired: number;
  sessions_purged: number;
  problems: string[];
}

function parseEntry(text: string): Entry {
  try {
    return (JSON.parse(text) as Entry | null) ?? {};
  } catch {
    return {};
  }
}

/** Keeps, for each session that should still hold its frames, the digests that the chain last gave it. */
function track(held: Map<string, SealedDigests>, { kind, body }: Entry): void {
  if (!body?.session || !kind?.startsWith('observe.')) return;
  const known = held.get(body.session);
  if (kind === 'observe.session_sealed' || kind === 'observe.session_completed') {
    const { transactions, changes_digest: changes = '', left_out } = body;
    held.set(body.session, { transactions: transactions?.digest ?? '', changes, leftOut: left_out?.digest ?? '' });
  } else if (kind === 'observe.frames_expired' || kind === 'observe.frames_purged') {
    held.delete(body.session);
  } else if (known && body.left_out) {
    known.leftOut = body.left_out.digest;
  }
}

/** Follows the chain, and returns the sessions whose stored rows do not have the digests that it gives. */
function recompute(store: Store, audit: Audit, signed: SignedHead | undefined): Promise<string[]> {
  return store.read('REPEATABLE READ', async (sql) => {
    // Rows too new to have statistics would be sorted again for each page.
    await sql`SELECT set_config('enable_sort', 'off', true), set_config('jit', 'off', true)`;
    const held = new Map<string, SealedDigests>();
    let hashAtSigned: string | undefined;
    for await (const link of readLinks(sql, 0)) {
      audit.follow(link);
      if (link.seq === signed?.seq) hashAtSigned = link.hash;
      track(held, parseEntry(link.entry));
    }
    if (signed) audit.report(headProblem(signed, hashAtSigned));
    const altered = [];
    for (const [session, digests] of held) if (!(await matchesSeal(sql, session, digests))) altered.push(session);
    return altered;
  });
}

/** Checks the chain against the signed head, and the sessions and their frames against the chain. */
export async function verifyStore(store: Store): Promise<Verdict> {
  const audit = new Audit();
  // Read before the snapshot is taken, which then holds at least what was signed.
  let signed: SignedHead | undefined;
  try {
    signed = readSignedHead();
  } catch (error) {
    if (!(error instanceof BrokenRecord)) throw error;
    audit.report(error.message);
  }
  const [own, altered] = await Promise.all([
    store.value<StoreVerdict>(store.sql`SELECT to_json(v) FROM verify_record() v`),
    recompute(store, audit, signed),
  ]);
  for (const problem of own.problems) audit.report(problem);
  for (const session of altered.filter((id) => !own.problems.some((problem) => problem.includes(id))))
    audit.report(`Session ${session}: it is not as it was sealed.`);
  return audit.verdict(signed, { held: own.sessions_held, expired: own.sessions_expired, purged: own.sessions_purged });
}
