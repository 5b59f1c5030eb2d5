// The scripts of this folder are joined into one module, so they share a scope.
// Users' and models' text enters the page only as text nodes, through `el`.

const VIEWS = {};

/** An element: el("button.wide", {onclick}, "text", child). */
function el(name, ...content) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag || "div");
  node.className = classes.map((one) => `wb-${one}`).join(" ");
  for (const item of content.flat()) {
    if (item?.constructor === Object) Object.assign(node, item);
    else if (item || item === 0) node.append(item);
  }
  return node;
}

function fill(node, ...content) {
  node.replaceChildren(...content.flat().filter(Boolean));
}

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** As `percent` in wording.py. */
function percent(probability) {
  const value = 100 * probability;
  if (value > 0 && value < 1e-4) return "<0.0001%";
  if (value > 99 && value < 100 - 1e-4) return value > 99.9 ? ">99.9%" : `${value.toFixed(1)}%`;
  return `${value < 10 ? Number(value.toPrecision(2)) : value.toFixed(0)}%`;
}

/** A token's label, with a long run of blanks as a count. */
function brief(label) {
  return label.replace(/([␣↵⇥])\1{4,}/g, (run, mark) => `${mark}×${run.length}`);
}

function unpack(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

/** A view's link to its data. Each asset is fetched once, unless its name is "=" and then itself. */
function source(ask) {
  const cached = (decode) => {
    const known = new Map();
    return (name) => {
      if (name.startsWith("=")) return decode(name.slice(1));
      if (!known.has(name)) known.set(name, ask("asset", name).then(decode));
      return known.get(name);
    };
  };
  return {
    ask,
    picture: cached((svg) => svg),
    vocabulary: cached((text) => unpack(text).json()),
    mask: cached(async (text) => new Uint8Array(await unpack(text).arrayBuffer())),
  };
}

/** Runs `work` for the newest request only, so that quick input never queues up. */
function latest(work, onError) {
  let running = false;
  let waiting = null;
  return async (...args) => {
    waiting = args;
    while (waiting && !running) {
      const next = waiting;
      [running, waiting] = [true, null];
      await work(...next).catch(onError);
      running = false;
    }
  };
}

/** A line that stays hidden until something fails. */
function errorLine() {
  const node = el(".verdict.bad", { hidden: true, role: "alert" });
  return Object.assign(node, {
    show: (error) => Object.assign(node, { hidden: false, textContent: `✕ ${error.message}` }),
  });
}

/** The JSON path or the open rules, and what may come next. */
function position({ where, isPath, expected }) {
  const crumbs = isPath ? `/${where.join("/")}` : where.slice(-12).join(" › ");
  const place = where.length ? el("code", where.length > 12 && !isPath && "… › ", crumbs) : "top level";
  return el(
    ".facts",
    (isPath || where.length > 0) && el("span.where", el("i", isPath ? "path" : "open rules"), " ", place),
    expected && el("span", el("i", "expected"), " ", expected),
  );
}

function mount(parent, view, start, ask, report = () => {}) {
  const root = el(".view");
  root.classList.add("wb");
  // JupyterLab would take the arrow keys and letters for its own shortcuts.
  root.dataset.lmSuppressShortcuts = "true";
  root.append(VIEWS[view](start, source(ask), report));
  parent.append(root);
}
