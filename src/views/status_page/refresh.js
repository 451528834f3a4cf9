// Refreshes the page in place, keeping the filter and the open rows. The server does the filtering.
const filter = document.querySelector("input[name=q]");
let latest = 0;

async function refresh() {
  const request = ++latest;
  const query = "?q=" + encodeURIComponent(filter.value);
  try {
    const reply = await fetch(query);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    if (request !== latest) return;
    const open = new Set([...document.querySelectorAll("details[open]")].map((row) => row.dataset.group));
    for (const row of fresh.querySelectorAll("details")) row.open = open.has(row.dataset.group);
    document.querySelector("main").replaceWith(fresh);
    history.replaceState(null, "", filter.value ? query : location.pathname);
    document.getElementById("offline").hidden = true;
  } catch {
    document.getElementById("offline").hidden = false;
  }
}

filter.addEventListener("input", refresh);
setInterval(() => document.hidden || !getSelection().isCollapsed || refresh(), 5000);
