// The server stores each answer before it shows the next example. The tab remembers only which
// example is on its screen and what it can undo, so that a reload changes nothing.
const MOST_UNDOS = 200;
const DOUBLE_CLICK_MS = 500;
const SLOW_MS = 1000;

const $ = (id) => document.getElementById(id);
const tab = JSON.parse(sessionStorage.getItem("tab")) ?? { person: crypto.randomUUID(), past: [] };
let shown = null;
let shortcuts = new Map();
let busy = false;
let typing = false;
let changedAt = 0;
let retry;

function element(name, ...content) {
  const made = document.createElement(name);
  made.append(...content);
  return made;
}

function say(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
}

// `saved` runs once the server has stored what was done. With nothing done, it only looks for work.
async function turn(done, saved = () => {}) {
  if (busy) return;
  busy = true;
  clearTimeout(retry);
  const slow = done && setTimeout(() => say("note", "Saving…"), SLOW_MS);
  try {
    const body = JSON.stringify({ person: tab.person, key: tab.key, ...done });
    const response = await fetch("turn", { method: "POST", body, signal: AbortSignal.timeout(40000) });
    if (!response.ok) throw new RangeError(await response.text());
    const { task, progress, change, note } = await response.json();
    saved(change);
    say("trouble", "");
    if (done) {
      say("note", note);
      changedAt = performance.now();
    }
    show(task, progress);
  } catch (error) {
    const cause = error instanceof RangeError ? error.message.trim() : "streamacc label is not answering";
    say("trouble", `${done ? "Not saved" : "Cannot go on"}: ${cause}. Try again.`);
    say("note", "");
  }
  clearTimeout(slow);
  busy = false;
  if (!shown) retry = setTimeout(() => turn(), 2000);
}

function answer(status, label = "", words = label) {
  if (!shown) return;
  const key = tab.key;
  turn({ status, label }, (change) => {
    if (change) tab.past = [...tab.past.slice(-MOST_UNDOS), { key, words, change }];
  });
}

function undo() {
  const last = tab.past.at(-1);
  if (last) turn({ key: last.key, undo: last.change }, () => tab.past.pop());
}

function show(task, { labelled = 0, skipped = 0, open = 0 }) {
  const all = labelled + skipped + open;
  const count = (number) => number.toLocaleString("en");
  $("labelled").style.width = `${(100 * labelled) / (all || 1)}%`;
  $("skipped").style.width = `${(100 * skipped) / (all || 1)}%`;
  $("bar").ariaValueNow = Math.round((100 * (all - open)) / (all || 1));
  $("progress").textContent = `${count(labelled)} labelled · ${count(skipped)} skipped · ${count(open)} left`;
  const last = tab.past.at(-1);
  $("last").replaceChildren(...(last ? [element("bdi", last.key[1]), ": ", element("bdi", last.words)] : []));
  $("undo").disabled = !last;
  $("skip").disabled = $("task").hidden = $("choices").hidden = $("ratings").hidden = !task;
  $("done").hidden = Boolean(task);
  $("finished").hidden = open > 0;
  $("elsewhere").hidden = !open;
  $("reopen").hidden = !skipped;
  $("typed").hidden = true;
  shown = task;
  tab.key = task?.key;
  sessionStorage.setItem("tab", JSON.stringify(tab));
  shortcuts = new Map([["u", $("undo")], ["s", $("skip")]]);
  if (task) {
    showExample(task);
    showChoices(task);
  }
}

function showExample({ key: [domain, id], context }) {
  $("domain").textContent = domain;
  $("id").textContent = id;
  const fields = context.flatMap(([name, text]) => [element("dt", name), element("dd", text)]);
  fields.forEach((field) => (field.dir = "auto"));
  $("context").replaceChildren(...fields);
  $("bare").hidden = context.length > 0;
  $("task").scrollTop = 0;
  // Two examples can look alike, so a blink shows that this is the next.
  $("task").classList.remove("fresh");
  requestAnimationFrame(() => $("task").classList.add("fresh"));
}

function showChoices({ buttons, ratings, box }) {
  $("ratings").replaceChildren(...ratings.map(choice));
  $("choices").replaceChildren(...buttons.map(choice));
  $("classes").replaceChildren(...(box?.options ?? []).map((name) => new Option(name)));
  $("typed").hidden = !box;
  $("text").value = "";
  $("text").placeholder = `${box?.hint} (Esc, then S or U)`;
  // Whoever types ratings goes on typing. Otherwise the arrow keys scroll a long example.
  $(box && (typing || !buttons.length) ? "text" : "task").focus();
}

function choice({ label, words, keys }) {
  const button = element("button", element("bdi", words), " ", element("kbd", keys[0].toUpperCase()));
  button.onclick = () => {
    typing = false;
    answer("labelled", label, words);
  };
  for (const key of keys) shortcuts.set(key, button);
  return button;
}

// The second click of a double click would act on an example that nobody has read.
function dropSecondClick(event) {
  const second = event.detail > 1 && event.timeStamp - changedAt < DOUBLE_CLICK_MS;
  if (second && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}

addEventListener("click", dropSecondClick, { capture: true });
addEventListener("keydown", (event) => {
  if (event.key === "Escape") $("text").blur();
  const plain = !(event.repeat || event.ctrlKey || event.metaKey || event.altKey);
  const button = plain && event.target !== $("text") && shortcuts.get(event.key.toLowerCase());
  if (button) {
    event.preventDefault();
    button.click();
  }
});
$("typed").onsubmit = (event) => {
  event.preventDefault();
  typing = true;
  answer("labelled", $("text").value + shown.box.suffix);
};
$("skip").onclick = () => answer("skipped", "", "skipped");
$("undo").onclick = undo;
$("reopen").onclick = () => turn({ reopen_skipped: true });
turn();
