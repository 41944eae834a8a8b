import { errorMessage, Failure, FAILURES, type FailureKind } from '../../config/errors.js';
import { BarePage, Page } from '../components/layout.js';
import { Lines } from '../components/text.js';
import { type ConsoleContext, formValue } from '../context.js';
import { SignIn } from './sign-in.js';

const TITLES: Partial<Record<FailureKind, string>> = {
  usage: 'That request is not valid',
  not_found: 'Not found',
  forbidden: 'Not allowed',
  state: 'That cannot be done now',
  refused: 'The undo is refused',
  unavailable: 'Not available',
};

/** The page that the request came from, if it is one of the Console's. */
function cameFrom(c: ConsoleContext): string | undefined {
  return /^https?:\/\/[^/]+(\/\w.*)$/.exec(c.req.header('referer') ?? '')?.[1];
}

export async function showFailure(thrown: Error, c: ConsoleContext): Promise<Response> {
  const error = c.var.runtime.store.explain(thrown);
  const { kind, message, hint } = error instanceof Failure ? error : new Failure('failed', errorMessage(error));
  const isSignedIn = Boolean(c.var.actor);
  c.status(FAILURES[kind].status);

  if (!isSignedIn && (kind === 'unauthorized' || kind === 'forbidden')) {
    const { pathname, search } = new URL(c.req.url);
    const wasTried = pathname === '/sign-in' && c.req.method === 'POST';
    const wanted = c.req.method === 'GET' ? pathname + search : cameFrom(c);
    const next = wasTried ? await formValue(c, 'next').catch(() => '/') : wanted;
    if (kind === 'unauthorized') c.header('www-authenticate', 'Bearer');
    return c.render(<SignIn problem={wasTried || kind === 'forbidden' ? message : undefined} next={next ?? '/'} />);
  }

  const title = TITLES[kind] ?? 'Something went wrong';
  const Frame = isSignedIn ? Page : BarePage;
  return c.render(
    <Frame title={title}>
      <h1>{title}</h1>
      <div class="notice tight bad" role="alert">
        <Lines of={message} />
        {hint && (
          <div class="muted">
            <Lines of={hint} />
          </div>
        )}
      </div>
      <div>
        <a class="button" href={cameFrom(c) ?? '/'}>
          Go back
        </a>
      </div>
    </Frame>,
  );
}
