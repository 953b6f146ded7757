// Sorts tables; and on the status page brings in fresh figures without moving what is being read.

const main = document.querySelector("main");
let address = location.search || "?"; // once a domain is shown, it stays that domain's
let answered = Date.now();
let asked = performance.now(); // a hidden tab asks once a minute, to keep its title true
const MOST_KEPT = 200; // rows of a filtered list that are asked after, which an address has room for
const READERS_OWN = ["open", "aria-sort"]; // attributes that a refresh leaves alone
const show = (id, shown) => (document.getElementById(id).hidden = !shown);

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (...rows) => {
    const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
    const valued = ("value" in b.dataset) - ("value" in a.dataset); // blanks always go last
    const byText = a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    return valued || sign * (a.dataset.value - b.dataset.value || byText);
  };
  body.append(...[...body.rows].sort(compare));
}

async function refresh() {
  const fresh = document.hidden && performance.now() - asked < 60000 ? undefined : await fetchPage();
  if (fresh) {
    answered = Date.now();
    document.title = fresh.title;
    morph(main, fresh.querySelector("main"));
  } else if (fresh === null) {
    document.title = "Not answering · streamacc";
    document.getElementById("lost-for").textContent = duration((Date.now() - answered) / 1000);
    main.classList.add("stale");
  }
  if (fresh !== undefined) show("lost", !fresh);
  setTimeout(refresh, 5000);
}

function duration(seconds) {
  const [unit, length] = seconds < 90 ? ["s", 1] : seconds < 5400 ? ["min", 60] : ["h", 3600];
  return `${Math.round(seconds / length)} ${unit}`;
}

async function fetchPage() {
  asked = performance.now();
  address = main.dataset.refresh || address;
  const rows = [...main.querySelectorAll("[data-filtered] tr")].slice(0, MOST_KEPT);
  const kept = rows.length ? `&kept=${rows.map((row) => row.id.slice(1)).join("+")}` : "";
  try {
    const response = await fetch(address + kept, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return response.ok && page.querySelector("main[data-refresh]") ? page : null;
  } catch {
    return null;
  }
}

// Changes `old` to match `fresh` in place, which keeps focus and scroll positions.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if ("steady" in old.dataset) morphRows(old, fresh);
  else morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const waiting = [...old.childNodes];
  for (const child of [...fresh.childNodes]) {
    const alike = (node) => node.nodeName === child.nodeName && node.id === child.id;
    const place = child.id ? waiting.findIndex(alike) : waiting[0] && alike(waiting[0]) ? 0 : -1;
    if (place < 0) {
      old.insertBefore(child, waiting[0] ?? null);
    } else {
      waiting.splice(0, place).forEach((node) => node.remove());
      morph(waiting.shift(), child);
    }
  }
  waiting.forEach((node) => node.remove());
}

// Rows keep their places. New ones join at the end, and in the list those that left stay, and say so.
function morphRows(old, fresh) {
  const isList = old.dataset.steady === "list";
  const arriving = new Map([...fresh.children].map((row) => [row.id, row]));
  for (const row of [...old.children]) {
    const next = arriving.get(row.id);
    arriving.delete(row.id);
    if (isList && next?.dataset.condition !== row.dataset.condition) show("reordered", true);
    if (next) morph(row, next);
    else if (isList) row.classList.add("gone");
    else row.remove();
  }
  if (isList && arriving.size) show("reordered", true);
  old.append(...arriving.values());
}

main.addEventListener("click", (event) => {
  const heading = event.target.closest(".sortable thead th");
  if (heading) sortBy(heading);
});

if ("refresh" in main.dataset) {
  document.querySelector("#reordered button").addEventListener("click", () => location.reload());
  setTimeout(refresh, 5000);
}
