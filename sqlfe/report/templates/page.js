"use strict";
const list = document.getElementById("features");
const rows = [...list.children];
const search = document.getElementById("search");
const stage = document.getElementById("stage");
const texts = rows.map((row) =>
  [...row.querySelectorAll(".words, .formula, .reads")].map((part) => part.textContent).join(" ").toLowerCase(),
);

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  rows.forEach((row, index) => {
    const inStage = !stage.value || row.dataset.stage === stage.value;
    row.hidden = !(inStage && words.every((word) => texts[index].includes(word)));
  });
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = shown < rows.length ? `${shown} of ${rows.length}` : "";
  document.getElementById("nothing").hidden = shown > 0;
}

function sortBy(button) {
  const key = button.dataset.sort;
  const was = button.dataset.order;
  const ascending = was ? was === "descending" : key !== "level";
  for (const other of document.querySelectorAll("[data-order]")) delete other.dataset.order;
  button.dataset.order = ascending ? "ascending" : "descending";
  const compare = key === "name" || key === "stage" ? new Intl.Collator().compare : (a, b) => a - b;
  const sign = ascending ? 1 : -1;
  list.replaceChildren(...[...rows].sort((a, b) => sign * compare(a.dataset[key], b.dataset[key])));
}

// Builds elements around the text, so that nothing in a name or a value is ever read as markup.
function highlight(pre) {
  const tokens = pre.textContent.split(/("(?:[^"]|"")*"|'(?:[^']|'')*'|\b[A-Z][A-Z_]+\b|\b\d[\d.e]*)/);
  const coloured = tokens.map((token, index) => {
    if (index % 2 === 0 || token[0] === '"') return token;
    const span = document.createElement("span");
    span.className = /^[A-Z]/.test(token) ? "keyword" : "literal";
    span.textContent = token;
    return span;
  });
  pre.replaceChildren();
  for (const piece of coloured) pre.append(piece);
}

async function copy(button) {
  const pre = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(pre.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(pre);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy SQL"), 1500);
}

function switchTheme() {
  const root = document.documentElement.style;
  const dark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = dark ? "light" : "dark";
}

search.addEventListener("input", filter);
stage.addEventListener("input", filter);
list.addEventListener("toggle", ({ target }) => target.querySelectorAll("pre:not(:has(*))").forEach(highlight), true);
document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches("[data-sort]")) sortBy(target);
  else if (target.matches(".copy")) copy(target);
  else if (target.matches("#theme")) switchTheme();
  else if (target.matches("nav a")) {
    // In a notebook's frame, following the link would load the notebook itself.
    event.preventDefault();
    document.querySelector(target.getAttribute("href")).scrollIntoView();
  }
});
filter();
