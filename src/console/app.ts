import { Hono } from 'hono';
import { jsxRenderer } from 'hono/jsx-renderer';
import { secureHeaders } from 'hono/secure-headers';
import { capBody } from '../api/input.js';
import { cancelUnread } from '../api/output.js';
import { scriptRoutes } from '../api/routes/scripts.js';
import { Failure } from '../config/errors.js';
import type { Runtime } from '../observe/runtime.js';
import { refuseOtherOrigins, requireSignIn, signOut } from './access.js';
import { assets } from './assets.js';
import type { ConsoleEnv } from './context.js';
import { actionPage } from './pages/action.js';
import { showFailure } from './pages/failure.js';
import { gatePage } from './pages/gate.js';
import { overviewPage } from './pages/overview.js';
import { recordPage } from './pages/record.js';
import { sessionPage } from './pages/session.js';
import { sessionsPage } from './pages/sessions.js';
import { signInPage } from './pages/sign-in.js';
import { sessionForms } from './session-forms.js';
import { SignIns } from './sign-ins.js';

const [NONE, SELF] = [["'none'"], ["'self'"]];

const strictHeaders = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    baseUri: NONE,
    frameAncestors: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    fontSrc: SELF,
    imgSrc: SELF,
    connectSrc: SELF,
    formAction: SELF,
  },
  xFrameOptions: 'DENY',
  // With no referrer at all, browsers would blank a form's Origin too.
  referrerPolicy: 'same-origin',
  // That is for whoever puts TLS in front to decide.
  strictTransportSecurity: false,
});

export function createConsole(runtime: Runtime, signIns = new SignIns()): Hono<ConsoleEnv> {
  const app = new Hono<ConsoleEnv>();
  app
    .use(strictHeaders, jsxRenderer())
    .route('/assets', assets)
    .use(async (c, next) => {
      c.set('runtime', runtime);
      c.set('signIns', signIns);
      c.header('cache-control', 'no-store');
      await next();
    })
    .use(refuseOtherOrigins, capBody, cancelUnread)
    .route('/sign-in', signInPage)
    .use(requireSignIn)
    .post('/sign-out', (c) => {
      signOut(c);
      return c.redirect('/', 303);
    })
    .route('/', overviewPage)
    .route('/sessions', sessionsPage)
    .route('/sessions', sessionPage)
    .route('/sessions', sessionForms)
    .route('/sessions', scriptRoutes)
    .route('/gate', gatePage)
    .route('/gate', actionPage)
    .route('/record', recordPage)
    .notFound((c) => {
      throw new Failure('not_found', `There is no page ${c.req.path}.`);
    })
    .onError(showFailure);
  return app;
}
