// Searching and sorting the list. Each search or order is a step in the browser's history.
function setUpRanking(list) {
  const PAUSE_MS = 1000;
  const START = { search: "", stage: "", sort: "rank", ascending: true };
  const rows = [...list.children];
  const texts = rows.map((row) =>
    [...row.querySelectorAll(".words, .formula, .reads")].map((part) => part.textContent).join(" ").toLowerCase(),
  );
  let view = START;
  let typedAt = -PAUSE_MS;

  function filter() {
    const words = view.search.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => {
      const inStage = !view.stage || row.dataset.stage === view.stage;
      row.hidden = !(inStage && words.every((word) => texts[index].includes(word)));
    });
    const shown = rows.filter((row) => !row.hidden).length;
    byId("shown").textContent = shown < rows.length ? `· ${shown} shown` : "";
    byId("nothing").hidden = shown > 0;
  }

  function sort() {
    const { sort: key, ascending } = view;
    for (const button of document.querySelectorAll("[data-sort]")) {
      if (button.dataset.sort === key) button.dataset.order = ascending ? "ascending" : "descending";
      else delete button.dataset.order;
    }
    const compare = key === "name" || key === "stage" ? new Intl.Collator().compare : (a, b) => a - b;
    const sorted = rows.toSorted((a, b) => (ascending ? 1 : -1) * compare(a.dataset[key], b.dataset[key]));
    if (sorted.some((row, index) => row !== list.children[index])) list.replaceChildren(...sorted);
  }

  function show(next) {
    view = next;
    if (byId("search").value !== view.search) byId("search").value = view.search;
    byId("stage").value = view.stage;
    filter();
    sort();
  }

  function change(part, isNewStep = true) {
    const isScrolledPast = byId("ranking").getBoundingClientRect().top < 0;
    remember({ ...view, ...part }, isNewStep);
    show({ ...view, ...part });
    if (isScrolledPast) byId("ranking").scrollIntoView();
  }

  byId("search").addEventListener("input", ({ target, timeStamp }) => {
    const isTyping = timeStamp - typedAt < PAUSE_MS && Math.abs(target.value.length - view.search.length) === 1;
    typedAt = timeStamp;
    change({ search: target.value }, !isTyping);
  });
  byId("stage").addEventListener("input", ({ target }) => change({ stage: target.value }));
  document.querySelector(".head").addEventListener("click", ({ target }) => {
    const key = target.dataset.sort;
    if (key) change({ sort: key, ascending: key === view.sort ? !view.ascending : key !== "level" });
  });
  list.addEventListener(
    "toggle",
    ({ target }) => target.querySelectorAll("pre:not(:has(*))").forEach((pre) => highlight(pre, pre.textContent)),
    true,
  );
  addEventListener("popstate", () => show(history.state ?? START));
  show(history.state ?? START);
}

if (byId("features")) setUpRanking(byId("features"));
