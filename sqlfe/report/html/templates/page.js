// What every page does: code to copy, links between sections, and the colour scheme.
"use strict";
const byId = (id) => document.getElementById(id);

// A notebook's frame shares its history with the notebook, so the page adds no steps to it there.
function remember(state, isNewStep) {
  if (window === top) history[isNewStep ? "pushState" : "replaceState"](state, "");
}

// Builds elements around the text, so that nothing in a name or a value is ever read as markup.
function highlight(pre, sql) {
  const tokens = sql.split(/(--.*|"(?:[^"]|"")*"|'(?:[^']|'')*'|\b[A-Z][A-Z_]+\b|\b\d[\d.e]*)/);
  pre.replaceChildren();
  tokens.forEach((token, index) => {
    if (index % 2 === 0 || token[0] === '"') return pre.append(token);
    const span = pre.appendChild(document.createElement("span"));
    span.className = token[0] === "-" ? "muted" : /^[A-Z]/.test(token) ? "keyword" : "literal";
    span.textContent = token;
  });
}

async function copy(button) {
  const pre = button.nextElementSibling;
  button.dataset.label ??= button.textContent;
  getSelection().selectAllChildren(pre);
  try {
    await navigator.clipboard.writeText(pre.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: press Ctrl+C";
  }
  setTimeout(() => (button.textContent = button.dataset.label), 2000);
}

// In a notebook's frame, following the link itself would load the notebook.
function follow(link) {
  const section = byId(link.getAttribute("href").slice(1));
  remember(history.state, true);
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

function switchTheme() {
  const root = document.documentElement.style;
  const dark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = dark ? "light" : "dark";
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches(".copy")) copy(target);
  else if (target.matches("#theme")) switchTheme();
  else if (target.matches("a[href^='#']")) {
    event.preventDefault();
    follow(target);
  }
});
