const GRADES = [0.9, 0.5, 0.1, 0.01]; // the least kept mass of each colour
const FEW_FINDINGS = 3;

function grade(kept) {
  return kept === null ? 0 : GRADES.filter((least) => kept < least).length;
}

function legend() {
  const names = ["≥ 90%", "≥ 50%", "≥ 10%", "≥ 1%", "< 1%"];
  return el(
    ".legend",
    el("span.muted", "kept mass"),
    names.map((name, index) => el(`span.token.kept${index}`, name)),
    el("span.token.forced", "forced"),
  );
}

/** The output as tokens. Those that kept under half of the mass carry the figure too. */
function tokenStrip(trace, parting, onStep) {
  const strip = el(".strip", { tabIndex: 0, ariaLabel: "The output. Arrow keys move through its steps." });
  const chips = trace.tokens.map((label, index) => {
    const [kept, mark] = [trace.kept[index], trace.marks[index]];
    const title = `step ${index}${kept === null ? "" : `, ${percent(kept)} kept`}${mark && `, ${mark}`}`;
    const chip = el(`span.token.kept${grade(kept)}${mark && `.${mark}`}${index === parting ? ".parting" : ""}`, { title, onclick: () => onStep(index) }, brief(label));
    if (grade(kept) > 1) chip.append(el("small", percent(kept)));
    const line = label.includes("↵") ? el("span.break") : "";
    strip.append(...(label.startsWith("↵") && !label.endsWith("↵") ? [line, chip] : [chip, line]));
    return chip;
  });
  strip.select = (index) => {
    strip.querySelector(".wb-current")?.classList.remove("wb-current");
    chips[index].classList.add("wb-current");
    reveal(strip, chips[index]);
  };
  return strip;
}

function findingsList(findings, onStep) {
  const line = ({ step, kind, message }) =>
    el(".finding", el("button", { onclick: () => onStep(step) }, `step ${step}`), el("span", el("b", kind), " ", message));
  const rest = findings.slice(FEW_FINDINGS);
  return el(
    ".findings",
    { hidden: !findings.length },
    findings.slice(0, FEW_FINDINGS).map(line),
    rest.length > 0 && el("details", el("summary", `${rest.length} more`), rest.map(line)),
  );
}

/** One trace. `onStep` hears of the user's moves, and `go` makes a move. */
function traceViewer(trace, data, { parting, onStep, onBranch, onError }) {
  const last = trace.tokens.length - 1;
  const facts = [...trace.facts, count(last + 1, "step"), trace.finish];
  const head = el("details.prompt", el("summary", { title: "Show the prompt" }, el("b", facts[0].split("/").pop()), el("span.muted", ` · ${facts.slice(1).join(" · ")}`)), el("pre", trace.prompt));
  if (last < 0) return Object.assign(el(".stack", head, "This trace has no steps."), { go() {} });

  const strip = tokenStrip(trace, parting, onStep);
  const slider = el("input", { type: "range", min: 0, max: last, ariaLabel: "Step", oninput: () => onStep(slider.valueAsNumber) });
  const counter = el("span.counter");
  const move = (by) => onStep(Math.max(0, Math.min(last, trace.step + by)));
  const controls = el(
    ".row",
    el("button", { ariaLabel: "Previous step", onclick: () => move(-1) }, "←"),
    el("button", { ariaLabel: "Next step", onclick: () => move(1) }, "→"),
    slider,
    counter,
  );
  const panel = stepPanel(trace, data, onBranch, onError);
  const viewer = el(".stack.trace", { tabIndex: -1 }, el(".row.spread", head, legend()), strip, findingsList(trace.findings, onStep), controls, panel);
  viewer.onkeydown = (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!by || event.target.type === "search") return;
    event.preventDefault();
    event.stopPropagation();
    move(by);
  };
  viewer.go = (step) => {
    slider.value = trace.step = Math.min(step, last);
    fill(counter, `step ${trace.step} / ${last}`);
    strip.select(trace.step);
    panel.show(trace.step);
  };
  return viewer;
}

/** A trace and the branches made from it, as tabs. */
function branchTabs(first, data, parting, onStep, report) {
  const [tabs, body, error] = [el(".row.tabs", { hidden: true }), el(""), errorLine()];
  let current;

  function add(trace, name) {
    const viewer = traceViewer(trace, data, { parting: trace === first ? parting : trace.step, onStep, onBranch, onError: error.show });
    const tab = el("button", { onclick: select }, name);
    function select() {
      for (const other of tabs.children) other.ariaPressed = other === tab;
      current = { trace, viewer };
      fill(body, viewer);
      stack.go(trace.step);
    }
    async function onBranch(step, token, label) {
      const name = `↳ ${label} at step ${step}`;
      const waiting = el("button", { disabled: true }, `${name} …`);
      tabs.append(waiting);
      tabs.hidden = false;
      await data.ask("branch", trace.id, step, token).then((branch) => add(branch, name), error.show);
      waiting.remove();
    }
    tabs.append(tab);
    select();
  }

  const stack = el(".stack", tabs, error, body);
  stack.go = (step) => {
    error.hidden = true;
    current.viewer.go(step);
    report({ step: current.trace.step, _shown: current.trace.id });
  };
  add(first, "original");
  return stack;
}

VIEWS.traces = ({ traces, parting }, data, report = () => {}) => {
  const onStep = (step) => sides.forEach((side) => side.go(step));
  const sides = traces.map((trace, index) => branchTabs(trace, data, parting?.step, onStep, index ? () => {} : report));
  if (!parting) return sides[0];
  const jump = parting.step !== null && el("button", { onclick: () => onStep(parting.step) }, `step ${parting.step}`);
  return el(".stack", el(".findings", el(".finding", jump, el("span", parting.message))), el(".columns.pair", sides));
};
