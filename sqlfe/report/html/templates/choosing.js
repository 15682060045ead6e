// The command, the Python and the SQL for the features that are ticked. See slicing.py for the SQL's pieces.
function setUpChoosing({ fragments, needs, shell, python }) {
  const rank = (box) => box.parentElement.dataset.rank;
  const boxes = [...document.querySelectorAll("#features > li > input")].sort((a, b) => rank(a) - rank(b));
  const output = (language) => document.querySelector(`#export .${language} pre`);
  const command = output("command").textContent;

  function keeping(chosen, isLeading) {
    if (chosen.length === boxes.length) return { options: "", call: "" };
    if (isLeading) return { options: ` --best ${chosen.length}`, call: `.keep(features.names[:${chosen.length}])` };
    return {
      options: chosen.map((index) => ` --keep ${shell[index]}`).join(""),
      call: `.keep([${chosen.map((index) => python[index]).join(", ")}])`,
    };
  }

  function update() {
    const chosen = boxes.flatMap((box, index) => (box.checked ? [index] : []));
    const isLeading = chosen.every((index, place) => index === place);
    const count = `${chosen.length} feature${chosen.length === 1 ? "" : "s"}`;
    byId("chosen").textContent = `${chosen.length} chosen`;
    byId("exported").textContent = count;
    if (document.activeElement !== byId("first")) byId("first").value = isLeading ? chosen.length : "";
    byId("no-choice").hidden = chosen.length > 0;
    byId("outputs").hidden = chosen.length === 0;

    const { options, call } = keeping(chosen, isLeading);
    const pieces = new Set(chosen.flatMap((index) => needs[index]));
    output("command").textContent = command + options;
    output("python").textContent = `print(features${call}.to_sql(source=wh))`;
    highlight(output("sql"), fragments.map(([piece, text]) => (pieces.has(piece) ? text : "")).join(""));
  }

  function choose(isChosen) {
    boxes.forEach((box, index) => (box.checked = isChosen(box, index)));
    update();
  }

  byId("features").addEventListener("change", update);
  byId("first").addEventListener("input", ({ target }) => choose((_, index) => index < target.value));
  byId("all").addEventListener("click", () => choose((box) => !box.parentElement.hidden));
  byId("none").addEventListener("click", () => choose(() => false));
  update();
}

if (byId("choices")) setUpChoosing(JSON.parse(byId("choices").textContent));
