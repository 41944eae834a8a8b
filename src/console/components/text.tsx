import { printable } from '../../config/wording.js';

/** Text that a user or an agent wrote. It cannot hide characters or reorder what stands around it. */
export function Text({ of }: { of: string }) {
  return <bdi>{printable(of)}</bdi>;
}

/** A message of several lines, which may quote such text. */
export function Lines({ of }: { of: string }) {
  return <p class="lines">{of.split('\n').map(printable).join('\n')}</p>;
}

/** Always UTC, as in the CLI and the record. */
export function Time({ at, clock = false }: { at: string; clock?: boolean }) {
  const utc = new Date(at).toISOString();
  return (
    <time datetime={utc} title={at}>
      {clock ? utc.slice(11, 19) : `${utc.slice(0, 10)} ${utc.slice(11, 19)} UTC`}
    </time>
  );
}
