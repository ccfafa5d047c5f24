// The filter, and opening every group. Without this script, the page still holds everything.
const tools = document.getElementById("tools");
const box = document.getElementById("filter");
const toggle = document.getElementById("toggle");
const every = (selector, root = document) => [...root.querySelectorAll(selector)];
const groups = every("details");
let items;

const shown = () => groups.filter(group => !group.hidden);
const label = () => {
  toggle.textContent = shown().every(group => group.open) ? "Close all" : "Open all";
};

// A machine's number, such as #5, is found in "#4 to #9" and not in "#50".
function has(text, word) {
  if (!/^#\d+$/.test(word)) return text.includes(word);
  const number = Number(word.slice(1));
  const spans = [...text.matchAll(/#(\d+)(?: to #(\d+))?/g)];
  return spans.some(([, first, last]) => first <= number && number <= (last ?? first));
}

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const holds = text => words.every(word => has(text, word));
  items ??= every("main :is(tbody tr, li, pre, article, .item)").map(element => {
    // A task is also found by its machine's line.
    const parent = element.parentElement.closest(".item")?.querySelector("summary");
    return [element, `${element.textContent} ${parent?.textContent ?? ""}`.toLowerCase()];
  });
  let found = 0;
  for (const [element, text] of items) {
    element.hidden = !holds(text);
    found += !element.hidden;
  }
  for (const name of every("article .key span")) {
    name.classList.toggle("match", words.length > 0 && holds(name.textContent.toLowerCase()));
  }
  const hasMatch = part => part.querySelector(":is(tbody tr, li, pre, article, .item):not([hidden])");
  for (const part of every("main :is(section, details:not(.item), .scroll)")) {
    part.hidden = words.length > 0 && !hasMatch(part);
  }
  for (const group of groups) group.open = words.length > 0 && !group.hidden;
  document.getElementById("found").textContent = words.length
    ? `${found.toLocaleString("en")} of ${items.length.toLocaleString("en")} items match "${box.value.trim()}".`
    : "";
  label();
}

box.addEventListener("input", filter);
toggle.addEventListener("click", () => {
  const open = !shown().every(group => group.open);
  for (const group of groups) group.open = open;
  label();
});
let closed = [];
addEventListener("beforeprint", () => {
  closed = groups.filter(group => !group.open);
  for (const group of closed) group.open = true;
});
addEventListener("afterprint", () => {
  for (const group of closed) group.open = false;
});
toggle.hidden = !groups.length;
tools.hidden = false;
