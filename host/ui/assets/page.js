// Keeps a screen current. All of its markup comes from the server, which has escaped it.

/** How long a button that has just appeared or moved takes no click, since the click was meant for what was there. */
const SETTLE_MS = 500;

const title = document.title;
let shown = document.getElementById("live")?.innerHTML;
let isFetching = false;
let isStale = false;

function showLocalTimes() {
  const today = new Date().toDateString();
  for (const element of document.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    element.textContent = time.toDateString() === today ? time.toLocaleTimeString() : time.toLocaleString();
  }
}

/** @param {HTMLElement} fresh */
function replaceLivePart(fresh) {
  if (fresh.innerHTML === shown) return;
  shown = fresh.innerHTML;
  const focused = document.activeElement?.id;
  document.getElementById("live")?.replaceWith(fresh);
  showLocalTimes();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  fresh.classList.add("settling");
  setTimeout(() => fresh.classList.remove("settling"), SETTLE_MS);
}

async function refresh() {
  isStale = true;
  if (isFetching || shown === undefined) return;
  isFetching = true;
  try {
    while (isStale) {
      isStale = false;
      const html = await (await fetch(location.href)).text();
      const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
      if (fresh) replaceLivePart(fresh);
    }
  } finally {
    isFetching = false;
  }
}

/** @param {boolean} isOffline */
function showOffline(isOffline) {
  document.getElementById("offline")?.toggleAttribute("hidden", !isOffline);
}

function listen() {
  const events = new EventSource("events");
  events.addEventListener("message", ({ data: waiting }) => {
    const isAnyWaiting = waiting !== "0";
    document.getElementById("waiting")?.replaceChildren(isAnyWaiting ? `${waiting} waiting` : "");
    document.title = isAnyWaiting ? `(${waiting}) ${title}` : title;
    showOffline(false);
    refresh().catch(() => showOffline(true));
  });
  events.addEventListener("error", () => showOffline(true));
  // A screen that has been left must not keep calls waiting, nor one of the browser's few connections.
  addEventListener("pagehide", () => events.close(), { once: true });
}

showLocalTimes();
addEventListener("pageshow", listen);
