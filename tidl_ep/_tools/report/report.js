"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const picture = document.querySelector("#graph svg");
const details = document.getElementById("details");
const search = document.getElementById("search");
const boxes = all("[data-box]");
const boxNames = JSON.parse(document.getElementById("names").textContent);
const rows = all("tbody tr");

function describe(box) {
  details.textContent = box.querySelector("title").textContent;
}

// Marks a node with its edges, rows and dots, and brings into view those that were not clicked.
function choose(index, names, clicked) {
  all(".chosen").forEach((element) => element.classList.remove("chosen"));
  const named = all("[data-name]").filter((element) => names.includes(element.dataset.name));
  const edges = all(`[data-ends~="${index}"]`);
  const box = boxes[index];
  [...named, ...edges, ...(box ? [box] : [])].forEach((element) => element.classList.add("chosen"));
  if (box) describe(box);
  for (const element of [box, named.findLast((candidate) => candidate.matches("tr"))]) {
    if (element && element.tagName !== clicked?.tagName) element.scrollIntoView({ block: "center", inline: "center" });
  }
}

boxes.forEach((box, index) => {
  box.addEventListener("mouseenter", () => describe(box));
  box.addEventListener("click", () => choose(index, boxNames[index], box));
});

for (const element of all("[data-name]")) {
  element.addEventListener("click", () => {
    const index = boxNames.findIndex((names) => names.includes(element.dataset.name));
    choose(index, boxNames[index] ?? [element.dataset.name], element.matches("tr") ? element : null);
  });
}

search.addEventListener("input", () => {
  const holds = (element) => element.textContent.toLowerCase().includes(search.value.toLowerCase());
  rows.forEach((row) => (row.hidden = !holds(row)));
  boxes.forEach((box) => box.classList.toggle("found", search.value !== "" && holds(box)));
});

search.addEventListener("keydown", (event) => {
  const found = all(".found");
  if (event.key !== "Enter" || found.length === 0) return;
  const index = boxes.indexOf(found[(found.findIndex((box) => box.matches(".chosen")) + 1) % found.length]);
  choose(index, boxNames[index], null);
});

function sortKey(text) {
  const unit = { k: 1e3, M: 1e6, G: 1e9 }[text.at(-1)] ?? 1;
  return text === "exact" ? Number.MAX_VALUE : (parseFloat(text) || 0) * unit;
}

// A heading sorts upward, then downward, then restores the network's order.
for (const table of all("table")) {
  const original = all("tbody tr", table);
  for (const heading of all("th:has(button)", table)) {
    heading.addEventListener("click", () => {
      const order = { ascending: "descending", descending: null, null: "ascending" }[heading.ariaSort];
      all("th", table).forEach((other) => (other.ariaSort = other === heading ? order : null));
      const text = (row) => row.cells[heading.cellIndex].textContent;
      const compare = heading.matches(".number")
        ? (a, b) => sortKey(text(a)) - sortKey(text(b))
        : (a, b) => text(a).localeCompare(text(b));
      const sign = { ascending: 1, descending: -1, null: 0 }[order];
      table.tBodies[0].replaceChildren(...[...original].sort((a, b) => sign * compare(a, b)));
    });
  }
}

// Keeps the middle of the view where it is.
function zoom(factor) {
  const pane = picture.parentElement;
  const x = (pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth;
  const y = (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight;
  picture.style.width = `${picture.clientWidth * factor}px`;
  pane.scrollTo(x * pane.scrollWidth - pane.clientWidth / 2, y * pane.scrollHeight - pane.clientHeight / 2);
}

all("[data-zoom]").forEach((button) => button.addEventListener("click", () => zoom(Number(button.dataset.zoom))));
zoom(Math.max(0.7, Math.min(1, picture.parentElement.clientWidth / picture.clientWidth)));
boxes[0]?.scrollIntoView({ block: "end", inline: "center" });
