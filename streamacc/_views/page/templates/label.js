// The server stores each answer before it shows the next example. The tab remembers only which
// example is on its screen and what it can undo, so that a reload changes nothing.
const MOST_BUTTONS = 10;
const MOST_UNDOS = 200;
const DOUBLE_CLICK_MS = 300;
const WORDS = { 0: "No", 1: "Yes" };

const $ = (id) => document.getElementById(id);
const tab = JSON.parse(sessionStorage.getItem("tab")) ?? { person: crypto.randomUUID(), past: [] };
let shown = null;
let shortcuts = new Map();
let busy = false;
let retry;

function element(name, ...content) {
  const made = document.createElement(name);
  made.append(...content);
  return made;
}

// `saved` runs once the server has stored what was done.
async function turn(done, saved = () => {}) {
  if (busy) return;
  busy = true;
  clearTimeout(retry);
  try {
    const body = JSON.stringify({ person: tab.person, key: tab.key, ...done });
    const response = await fetch("turn", { method: "POST", body, signal: AbortSignal.timeout(40000) });
    if (!response.ok) throw new RangeError(await response.text());
    const { task, progress } = await response.json();
    saved();
    $("trouble").hidden = true;
    show(task, progress);
  } catch (error) {
    const cause = error instanceof RangeError ? error.message.trim() : "streamacc label is not answering";
    $("trouble").textContent = `${done.status ? "Not saved" : "Cannot go on"}: ${cause}. Try again.`;
    $("trouble").hidden = false;
  }
  busy = false;
  if (!shown) retry = setTimeout(() => turn({}), 2000);
}

function answer(status, label = "", words = label) {
  const key = tab.key;
  if (!shown) return;
  turn({ status, label }, () => (tab.past = [...tab.past.slice(-MOST_UNDOS), { key, words }]));
}

function undo() {
  const last = tab.past.at(-1);
  if (last) turn({ key: last.key, status: "open" }, () => tab.past.pop());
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
  $("skip").disabled = $("task").hidden = $("choices").hidden = !task;
  $("done").hidden = Boolean(task);
  $("reopen").hidden = !skipped;
  $("typed").hidden = true;
  shown = task;
  tab.key = task?.key;
  sessionStorage.setItem("tab", JSON.stringify(tab));
  shortcuts = new Map([["u", $("undo")], ["s", $("skip")]]);
  if (task) {
    showExample(task);
    showChoices(task.classes);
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

function showChoices(classes) {
  const typed = !classes.length || classes.length > MOST_BUTTONS;
  $("choices").replaceChildren(...(typed ? [] : classes.map(choice)));
  $("classes").replaceChildren(...classes.map((name) => new Option(name)));
  $("typed").hidden = !typed;
  $("text").value = "";
  $("text").placeholder = `${classes.length ? "The class" : "The right answer"} (Esc, then S or U)`;
  $(typed ? "text" : "task").focus(); // so that the arrow keys scroll a long example
}

// A class that is a digit has that key, since any other would invite slips.
function choice(name, place, classes) {
  const key = classes.every((each) => /^\d$/.test(each)) ? name : String((place + 1) % 10);
  const words = classes.join() === "0,1" ? WORDS[name] : name;
  const button = element("button", element("bdi", words), " ", element("kbd", key));
  // The second click of a double click would answer an example that nobody has read.
  const made = performance.now();
  button.onclick = (event) => {
    if (event.detail < 2 || event.timeStamp - made > DOUBLE_CLICK_MS) answer("labelled", name, words);
  };
  shortcuts.set(key, button);
  if (words !== name) shortcuts.set(words[0].toLowerCase(), button);
  return button;
}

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
  answer("labelled", $("text").value);
};
$("skip").onclick = () => answer("skipped", "", "skipped");
$("undo").onclick = undo;
$("reopen").onclick = () => turn({ reopen_skipped: true });
turn({});
