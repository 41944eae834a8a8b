import type { Child, PropsWithChildren } from 'hono/jsx';

export type Tone = 'good' | 'warn' | 'bad' | 'info' | 'plain';

export function Card({ title, aside, children }: PropsWithChildren<{ title: string; aside?: Child }>) {
  return (
    <section class="card" aria-label={title}>
      <header class="row spread">
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Badge({
  tone,
  live,
  title,
  children,
}: PropsWithChildren<{ tone: Tone; live?: boolean; title?: string }>) {
  return (
    <span class={`badge ${tone}${live ? ' live' : ''}`} title={title}>
      {children}
    </span>
  );
}

export function Notice({ tone, title, children }: PropsWithChildren<{ tone: Tone; title: Child }>) {
  return (
    <div class={`notice tight ${tone}`}>
      <strong>{title}</strong>
      {children}
    </div>
  );
}

/** Names and values in a row. One without a value is left out. */
export function Facts({ of, large }: { of: Record<string, Child>; large?: boolean }) {
  return (
    <dl class={large ? 'facts figures' : 'facts'}>
      {Object.entries(of).map(
        ([name, value]) =>
          value && (
            <div>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

/** A table that scrolls sideways in a narrow window, by keyboard too. */
export function Table({ label, head, children }: PropsWithChildren<{ label: string; head: Child }>) {
  return (
    <div class="scroll" role="group" aria-label={label} tabindex={0}>
      <table>
        <thead>
          <tr>{head}</tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

/** A part of the page that a live update may redraw. */
export function Region({ id, children }: PropsWithChildren<{ id: string }>) {
  return (
    <div id={id} class="stack" data-region>
      {children}
    </div>
  );
}
