import { counted, number } from '../format.js';
import { type Bar, type Timeline, TIMELINE_STEPS } from '../queries.js';
import { OPERATIONS } from './counts.js';
import { Time } from './text.js';

const HEIGHT = 100;
const STEP = 10;
const LEAST_HEIGHT = 4;
const PARTS = { ...OPERATIONS, excluded: 'Left out' };
type Part = keyof typeof PARTS;

const partsOf = (bars: Bar[]) => (Object.keys(PARTS) as Part[]).filter((part) => bars.some((bar) => bar[part] > 0));
const total = (bar: Bar) => bar.insert + bar.update + bar.delete + bar.truncate + bar.excluded;
const classOf = (part: Part) => (part === 'excluded' ? 'left-out' : part);

function Column({ bar, peak }: { bar: Bar; peak: number }) {
  const parts = partsOf([bar]);
  // A square root keeps one row visible beside a thousand. A truncate has no size, and is drawn at full height.
  const height = bar.truncate > 0 ? HEIGHT : HEIGHT * Math.sqrt(total(bar) / peak);
  const spare = Math.max(0, height - LEAST_HEIGHT * parts.length);
  let top = HEIGHT;
  return (
    <g>
      <title>{parts.map((part) => `${PARTS[part]}: ${number(bar[part])}`).join(', ')}</title>
      {parts.map((part) => {
        const own = LEAST_HEIGHT + (spare * bar[part]) / total(bar);
        top -= own;
        return (
          <rect
            class={classOf(part)}
            x={bar.step * STEP + 1}
            y={top.toFixed(1)}
            width={STEP - 2}
            height={own.toFixed(1)}
          />
        );
      })}
    </g>
  );
}

export function TimelineChart({ timeline: { from, to, bars, estimated } }: { timeline: Timeline }) {
  const peak = Math.max(1, ...bars.map(total));
  const tallest = `${estimated ? 'about ' : ''}${counted(peak, 'change')}`;
  return (
    <figure class="timeline">
      <svg
        viewBox={`0 0 ${TIMELINE_STEPS * STEP} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Changes over time. The busiest step has ${tallest}.`}
      >
        {bars.map((bar) => (
          <Column bar={bar} peak={peak} />
        ))}
      </svg>
      <figcaption class="row spread muted small">
        <Time at={from} clock />
        <span class="row">
          {partsOf(bars).map((part) => (
            <span class={`key ${classOf(part)}`}>{PARTS[part]}</span>
          ))}
          {estimated && <span>(estimated from a sample)</span>}
        </span>
        <Time at={to} clock />
      </figcaption>
    </figure>
  );
}
