// Refreshes the page in place. Elements are patched, not replaced, so focus, scrolling and open rows stay.
const REFRESH_MS = 3000;
const LATE_MS = 8000;
const GIVE_UP_MS = 20000;
const filter = document.querySelector("input[name=q]");
let request = null;
let answeredAt = Date.now();
let hasFailed = false;

const keyOf = (node) => `${node.nodeName} ${node.dataset?.group ?? node.dataset?.key ?? ""}`;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const spare = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const gone of [...spare.values()].flat()) gone.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) patch(kept, child);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

const isSelecting = () => document.activeElement !== filter && !getSelection().isCollapsed;

async function refresh() {
  request?.abort();
  const own = (request = new AbortController());
  const query = filter.value ? "?q=" + encodeURIComponent(filter.value) : location.pathname;
  try {
    const reply = await fetch(query, { signal: AbortSignal.any([own.signal, AbortSignal.timeout(GIVE_UP_MS)]) });
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const focused = document.activeElement;
    for (const part of isSelecting() ? ["#warning"] : ["#warning", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
    // A row that changes its place loses the focus.
    if (document.activeElement !== focused) focused.focus({ preventScroll: true });
    history.replaceState(null, "", query);
    [answeredAt, hasFailed] = [Date.now(), false];
  } catch {
    hasFailed ||= !own.signal.aborted;
  }
  if (request === own) request = null;
  showState();
}

function showState() {
  const offline = document.getElementById("offline");
  const text = `The controller does not answer. Its last answer was at ${new Date(answeredAt).toLocaleTimeString()}.`;
  offline.hidden = !hasFailed && Date.now() - answeredAt < LATE_MS;
  if (offline.textContent !== text) offline.textContent = text;
  document.body.classList.toggle("silent", !offline.hidden);
  document.getElementById("paused").hidden = !isSelecting();
}

// The banner lies over the page, so the row that has the focus is kept below it.
new ResizeObserver(([{ target: banner }]) => {
  document.documentElement.style.scrollPaddingTop = `${banner.offsetHeight + 8}px`;
  const focused = document.querySelector("main :focus");
  const place = focused?.getBoundingClientRect();
  if (place?.bottom > 0 && place.top < banner.offsetHeight) focused.scrollIntoView({ block: "nearest" });
}).observe(document.getElementById("alarm"));

const refreshIfIdle = () => document.hidden || request || refresh();
filter.addEventListener("input", refresh);
// Loading the page afresh would lose it if the controller is gone.
filter.form.addEventListener("submit", (event) => {
  event.preventDefault();
  refresh();
});
document.addEventListener("visibilitychange", refreshIfIdle);
setInterval(refreshIfIdle, REFRESH_MS);
setInterval(showState, 1000);
