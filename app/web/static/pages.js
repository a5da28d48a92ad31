// Conveniences. Every page works without them.

const REFRESH_MS = 5000;
const REFRESH_TIMEOUT_MS = 45_000;

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const code = target.previousElementSibling;
  let copied = true;
  try {
    await navigator.clipboard.writeText(`${code.textContent}\n`);
  } catch {
    // Over plain HTTP, as inside many clusters, there is no clipboard API.
    getSelection().selectAllChildren(code);
    copied = document.execCommand("copy");
  }
  target.textContent = copied ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

// An answer must never stand beside a choice that it was not made for.
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
});

// On Back, browsers restore the last choice, which is not the one that this page answers.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) document.querySelectorAll("form").forEach((form) => form.reset());
});

// A browser keeps an address's anchor on the way to signing in, but never sends it.
const nextPage = document.querySelector('form[action$="/login"] [name="next"]');
const linkedToken = /^#token=(.+)/.exec(location.hash);
if (nextPage && linkedToken) {
  history.replaceState(null, "", location.pathname + location.search);
  nextPage.form.elements.token.value = decodeURIComponent(linkedToken[1]);
  nextPage.form.submit();
} else if (nextPage && location.hash && !nextPage.value.includes("#")) {
  nextPage.value = (nextPage.value || "/") + location.hash;
  const provider = document.querySelector('a[href*="/login/oidc"]');
  if (provider) provider.search = new URLSearchParams({ next: nextPage.value });
}

function hintAtHiddenColumns() {
  for (const box of document.querySelectorAll(".scroll")) {
    box.previousElementSibling.hidden = box.scrollWidth <= box.clientWidth + 1;
  }
}

new ResizeObserver(hintAtHiddenColumns).observe(document.body);

const STOPS = "a, button, input, summary, [tabindex]";

let freshAt = new Date();
let shown = document.querySelector("main").innerHTML;

// With no reason, the page is up to date.
function sayStale(reason) {
  const notice = document.querySelector("[data-stale]");
  if (!reason) freshAt = new Date();
  notice.hidden = !reason;
  const time = freshAt.toISOString().slice(11, 19);
  notice.textContent = reason ? `This page is as it was at ${time} UTC. ${reason}` : "";
}

async function refresh(main) {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) });
  if (reply.redirected) return sayStale("Your session has ended; reload the page to sign in.");
  if (!reply.ok) return sayStale(`The service answered ${reply.status}; trying again.`);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!document.querySelector("[data-live]").checked) return;
  const content = fresh.querySelector("main").innerHTML;
  if (content === shown) return sayStale();
  // An update would undo a selection, so only the last one does not wait for it.
  if (!getSelection().isCollapsed && fresh.querySelector("[data-live]")) {
    return sayStale("It will update when no text is selected.");
  }
  shown = content;
  // Whoever is reading keeps their place, in the order of tab stops and in each table.
  const focused = [...main.querySelectorAll(STOPS)].indexOf(document.activeElement);
  const boxes = () => [...main.querySelectorAll(".scroll, pre")];
  const scrolled = boxes().map((box) => ({ left: box.scrollLeft, top: box.scrollTop }));
  main.replaceChildren(...fresh.querySelector("main").childNodes);
  boxes().forEach((box, index) => box.scrollTo(scrolled[index]));
  main.querySelectorAll(STOPS)[focused]?.focus({ preventScroll: true });
  hintAtHiddenColumns();
  sayStale();
}

async function keepUpToDate() {
  const live = document.querySelector("[data-live]");
  if (!live) return;
  const began = performance.now();
  if (live.checked && !document.hidden) {
    await refresh(document.querySelector("main")).catch(() =>
      sayStale("The service does not answer; trying again."),
    );
  }
  // A huge run is asked for less often, so that an open tab cannot keep the database busy.
  setTimeout(keepUpToDate, Math.min(Math.max(REFRESH_MS, 10 * (performance.now() - began)), 120_000));
}

setTimeout(keepUpToDate, REFRESH_MS);
