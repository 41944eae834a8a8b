import { FLAG_MEANINGS } from '../../config/wording.js';
import type { Session } from '../../store/sessions.js';
import { counted, number } from '../format.js';
import { FLAGS } from './session-summary.js';
import { Notice } from './surfaces.js';
import { Text } from './text.js';

/** The first few of `count` items. */
export function ShortList({
  items,
  count = items.length,
  most = 10,
}: {
  items: string[];
  count?: number;
  most?: number;
}) {
  if (count === 0) return null;
  return (
    <ul>
      {items.slice(0, most).map((item) => (
        <li>
          <Text of={item} />
        </li>
      ))}
      {count > most && <li>and {number(count - most)} more</li>}
    </ul>
  );
}

/** A session's flags in plain words, and whatever else limits what it can show. */
export function Findings({ session }: { session: Session }) {
  const { flags, findings, not_watched } = session;
  return (
    <>
      {flags
        .filter((flag) => flag !== 'caught')
        .map((flag) => (
          <Notice tone={FLAGS[flag][1]} title={FLAGS[flag][0]}>
            <p>{FLAG_MEANINGS[flag]}</p>
            <ShortList items={findings.filter((finding) => finding.flag === flag).map(({ detail }) => detail)} />
          </Notice>
        ))}
      {not_watched.count > 0 && (
        <details class="notice plain">
          <summary>{counted(not_watched.count, 'table')} not watched: changes there do not appear here</summary>
          <ShortList items={not_watched.tables} count={not_watched.count} />
        </details>
      )}
      {session.made_afterwards && (
        <Notice tone="plain" title="Made afterwards">
          <p>Nobody opened this session at the time. It was sealed later, over transactions already recorded.</p>
        </Notice>
      )}
      {session.note && (
        <p class="notice plain">
          <Text of={session.note} />
        </p>
      )}
    </>
  );
}
