// Swaps in fresh figures, keeping the reader's place and what they have typed or selected.
async function refresh() {
  if (!document.hidden && getSelection().type !== "Range") {
    let fresh = null;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      fresh = response.ok && page.querySelector("main");
    } catch {
      // The notice below says so.
    }
    document.getElementById("lost").hidden = Boolean(fresh);
    if (fresh) swap(fresh);
  }
  setTimeout(refresh, 5000);
}

function swap(fresh) {
  const tables = "section .classifiers";
  const offsets = [...document.querySelectorAll(tables)].map((table) => table.scrollLeft);
  const top = scrollY;
  document.querySelector("main").replaceWith(fresh);
  fresh.querySelectorAll(tables).forEach((table, n) => (table.scrollLeft = offsets[n] ?? 0));
  scrollTo(0, top);
}

setTimeout(refresh, 5000);
