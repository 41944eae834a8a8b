// Every page works without this script. It adds copy buttons, a guard against double clicks, and live updates.
/* global document, location, window, DOMParser */
const PERIOD_MS = 1500;

function showCopyButtons(within) {
  for (const button of within.querySelectorAll('[data-copy]')) button.hidden = !navigator.clipboard;
}

document.addEventListener('click', async ({ target }) => {
  if (!target.matches('[data-copy]')) return;
  const copying = navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = await copying.then(
    () => 'Copied',
    () => 'Not allowed',
  );
  setTimeout(() => (target.textContent = 'Copy'), 1500);
});

document.addEventListener('submit', (event) => {
  if (event.target.method !== 'post') return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = 'true';
});

window.addEventListener('pageshow', () => {
  for (const form of document.forms) form.ariaBusy = null;
});

// Each region's HTML as the server last sent it, so that one that has not changed is left alone.
const sent = new Map([...document.querySelectorAll('[data-region]')].map(({ id, innerHTML }) => [id, innerHTML]));

const FOCUSABLE = 'a, button, summary, input, select, [tabindex]';

/** Redraws a region and keeps the keyboard's place. It waits while someone types or selects text there. */
function redraw(region, fresh) {
  const selection = window.getSelection();
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  if (focused?.matches('input, select') || (!selection.isCollapsed && region.contains(selection.anchorNode)))
    return false;
  const place = [...region.querySelectorAll(FOCUSABLE)].indexOf(focused);
  sent.set(region.id, fresh.innerHTML);
  region.replaceChildren(...fresh.childNodes);
  showCopyButtons(region);
  region.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
  return true;
}

/** Returns where to look next, or nothing once the page can no longer change by itself. */
async function refresh(address) {
  const response = await fetch(address);
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  const drawn = [...page.querySelectorAll('[data-region]')]
    .filter(({ id, innerHTML }) => sent.get(id) !== innerHTML)
    .map((fresh) => redraw(document.getElementById(fresh.id), fresh));
  return drawn.includes(false) ? address : page.body.dataset.refresh;
}

async function follow(address) {
  const startedAt = Date.now();
  let next = address;
  if (!document.hidden) {
    const stale = document.getElementById('stale');
    try {
      next = await refresh(address);
      stale.hidden = true;
    } catch {
      stale.hidden = false;
    }
  }
  // A page that is slow to make is asked for less often, so that watching it costs the store little.
  if (next) setTimeout(follow, Math.max(PERIOD_MS, 4 * (Date.now() - startedAt)), next);
}

showCopyButtons(document);
if (document.body.dataset.refresh) follow(document.body.dataset.refresh);
