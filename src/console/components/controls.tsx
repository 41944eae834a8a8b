import type { PropsWithChildren } from 'hono/jsx';
import { useRequestContext } from 'hono/jsx-renderer';
import type { ConsoleEnv } from '../context.js';
import type { Query } from '../format.js';

function Hidden({ fields }: { fields: Query }) {
  return (
    <>
      {Object.entries(fields).flatMap(([name, value]) =>
        [value].flat().map((item) => item && <input type="hidden" name={name} value={String(item)} />),
      )}
    </>
  );
}

/** A form that changes something, with the sign-in's CSRF token. */
export function Form(props: PropsWithChildren<{ action: string; class?: string; fields?: Query }>) {
  const { csrf } = useRequestContext<ConsoleEnv>().var;
  return (
    <form method="post" action={props.action} class={props.class}>
      <Hidden fields={{ csrf, ...props.fields }} />
      {props.children}
    </form>
  );
}

export function Command({ text }: { text: string }) {
  return (
    <div class="command">
      <code>{text.split(/(?<= )(--[a-z-]+)/).map((part, place) => (place % 2 ? <span>{part}</span> : part))}</code>
      <button type="button" class="slim" data-copy hidden>
        Copy
      </button>
    </div>
  );
}

/** Links to other pages of a list, by their names. One without an address is left out. */
export function Pager({ links }: { links: Record<string, string | false | null | undefined> }) {
  const offered = Object.entries(links).flatMap(([name, href]) =>
    href
      ? [
          <a class="button" href={href}>
            {name}
          </a>,
        ]
      : [],
  );
  return offered.length > 0 ? (
    <nav class="row" aria-label="Pages">
      {offered}
    </nav>
  ) : null;
}

export function Tabs({ label, tabs }: { label: string; tabs: [name: string, href: string, isCurrent: boolean][] }) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(([name, href, isCurrent]) => (
        <a href={href} aria-current={isCurrent ? 'true' : undefined}>
          {name}
        </a>
      ))}
    </nav>
  );
}
