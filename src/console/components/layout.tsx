import type { PropsWithChildren } from 'hono/jsx';
import { useRequestContext } from 'hono/jsx-renderer';
import { printable } from '../../config/wording.js';
import { STYLESHEETS } from '../assets.js';
import type { ConsoleEnv } from '../context.js';
import { Form } from './controls.js';
import { Text } from './text.js';

const SECTIONS = { Overview: '/', Sessions: '/sessions', Gate: '/gate', Record: '/record' };

interface PageProps {
  title: string;
  section?: keyof typeof SECTIONS;
  /** Where the script gets newer contents for this page's regions. */
  refresh?: string;
}

function Document({ title, refresh, children }: PropsWithChildren<PageProps>) {
  return (
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>{`${printable(title)} · Deedglass`}</title>
        <link rel="icon" href="/assets/mark.svg" />
        {STYLESHEETS.map((name) => (
          <link rel="stylesheet" href={`/assets/${name}`} />
        ))}
        <script type="module" src="/assets/console.js" />
      </head>
      <body data-refresh={refresh}>{children}</body>
    </html>
  );
}

function Brand() {
  return (
    <a class="brand" href="/">
      <img src="/assets/mark.svg" alt="" width="26" height="26" />
      Deedglass
    </a>
  );
}

export function Page(props: PropsWithChildren<PageProps>) {
  const { actor } = useRequestContext<ConsoleEnv>().var;
  return (
    <Document title={props.title} refresh={props.refresh}>
      <a class="skip" href="#main">
        Skip to the content
      </a>
      <header class="top">
        <div>
          <Brand />
          <nav aria-label="Sections">
            {Object.entries(SECTIONS).map(([name, href]) => (
              <a href={href} aria-current={name === props.section ? 'page' : undefined}>
                {name}
              </a>
            ))}
          </nav>
          <Form action="/sign-out" class="muted small">
            <Text of={actor} />
            <button class="slim">Sign out</button>
          </Form>
        </div>
      </header>
      <main id="main" class="stack" tabindex={-1}>
        <p id="stale" class="notice warn" role="status" hidden>
          This page could not be updated, so it may be out of date. It keeps trying.
        </p>
        {props.children}
      </main>
    </Document>
  );
}

/** For someone who is not signed in. */
export function BarePage({ title, children }: PropsWithChildren<{ title: string }>) {
  return (
    <Document title={title}>
      <main class="alone stack">
        <Brand />
        <div class="card body stack">{children}</div>
      </main>
    </Document>
  );
}
