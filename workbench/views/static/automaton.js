/** The automaton's picture with one state lit. `onExpand` takes a field or rule, or null. */
function automatonPanel(data, { onExpand, onChoose } = {}) {
  const caption = el("span.muted");
  const canvas = el(".canvas");
  const reset = el("button.link", { hidden: true, onclick: () => expand(null) }, "reset");
  const panel = el(".automaton", { hidden: true }, el(".heading", el("b", "Automaton"), caption, reset), canvas);
  let shown = null;

  function expand(part) {
    reset.hidden = part === null;
    onExpand(part);
  }

  function wire(state) {
    const part = state.dataset.part && JSON.parse(state.dataset.part);
    const open = part && onExpand && (() => expand(part));
    const choose = onChoose && (() => onChoose(shown, Number(state.dataset.state)));
    state.onclick = choose ?? open ?? null;
    if (choose && open) state.ondblclick = open;
    if (!state.onclick) return;
    state.tabIndex = 0;
    state.onkeydown = (event) => event.key === "Enter" && (open ?? choose)();
  }

  panel.show = async (drawn) => {
    panel.hidden = !drawn;
    if (!drawn) return;
    if (drawn.picture !== shown) {
      canvas.innerHTML = await data.picture(drawn.picture); // escaped by graph.py
      shown = drawn.picture;
      const svg = canvas.firstElementChild;
      svg.style.minWidth = `${0.72 * svg.width.baseVal.value}px`;
      canvas.querySelectorAll(".state").forEach(wire);
    }
    const opens = onExpand && canvas.querySelector("[data-part]");
    fill(caption, drawn.caption, opens && `; ${onChoose ? "double-click" : "click"} one to open it`);
    canvas.querySelector(".wb-lit")?.classList.remove("wb-lit");
    const lit = canvas.querySelector(`[data-state="${drawn.state}"]`);
    if (lit) {
      lit.classList.add("wb-lit");
      reveal(canvas, lit);
    }
  };
  return panel;
}

/** Scrolls a box, and never the page, until an element in it can be seen. */
function reveal(box, node) {
  const [outer, inner] = [box.getBoundingClientRect(), node.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right) box.scrollLeft += inner.left - outer.left - outer.width / 2;
  if (inner.top < outer.top || inner.bottom > outer.bottom) box.scrollTop += inner.top - outer.top - outer.height / 2;
}

VIEWS.automaton = (start, data) => {
  const error = errorLine();
  const example = el(".facts");
  const search = start.vocabulary && tokenSearch(data, start.vocabulary);
  let text = start.text;
  const show = async (found) => {
    text = found.text;
    fill(example, el("span", el("i", `state ${found.automaton.state ?? "?"}`), " ", text ? ["as after ", el("code", found.example)] : "the start"));
    await Promise.all([panel.show(found.automaton), search?.show(found.mask, true)]);
  };
  const ask = latest(async (...question) => show(await data.ask(...question)), error.show);
  const panel = automatonPanel(data, {
    onChoose: (picture, state) => ask("choose", picture, state),
    onExpand: (part) => ask("expand", part, text),
  });
  show(start).catch(error.show);
  return el(".stack", panel, example, search, error);
};
