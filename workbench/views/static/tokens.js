const MOST_TOKENS = 40;
const MARKS = { " ": "␣", "\n": "↵", "\t": "⇥" };

/** A search over a whole vocabulary, which lists the tokens that a mask allows. */
function tokenSearch(data, vocabularyName, onPick) {
  const input = el("input", { type: "search", placeholder: "Search the allowed tokens", ariaLabel: "Search the allowed tokens" });
  const summary = el("span.muted");
  const results = el(".chips");
  let maskName = null;
  let always = false;

  const refresh = latest(async () => {
    const query = input.value.replace(/\\[nt]|\s/g, (s) => MARKS[{ "\\n": "\n", "\\t": "\t" }[s] ?? s] ?? s);
    if (!maskName || !(query || always)) return fill(results), fill(summary);
    const [labels, mask] = await Promise.all([data.vocabulary(vocabularyName), data.mask(maskName)]);
    const [allowed, masked] = [[], []];
    labels.forEach((label, id) => {
      if (!label.includes(query)) return;
      if (mask[id >> 3] & (1 << (id & 7))) allowed.push(id);
      else if (query && label.replace(/^␣/, "") === query.replace(/^␣/, "")) masked.push(id);
    });
    const exact = allowed.filter((id) => labels[id] === query);
    // Runs of whitespace are many and alike, so they come last.
    const first = allowed.slice(0, 20 * MOST_TOKENS);
    const [blank, others] = [true, false].map((wanted) => first.filter((id) => /^[␣↵⇥␍]{2,}$/.test(labels[id]) === wanted));
    const shown = [...new Set([...exact, ...others, ...blank.slice(0, query ? MOST_TOKENS : 4)])].slice(0, MOST_TOKENS);
    const chip = (id, isAllowed) =>
      el(
        `${onPick ? "button" : "span"}.chip${isAllowed ? "" : ".masked"}`,
        { title: `token ${id}${isAllowed ? "" : ", masked"}`, onclick: () => onPick?.(id, labels[id], isAllowed) },
        `${isAllowed ? "" : "✕ "}${brief(labels[id])}`,
      );
    fill(summary, query ? `${count(allowed.length, "allowed token")} with ${query}` : `${count(allowed.length, "token")} allowed`);
    fill(
      results,
      masked.map((id) => chip(id, false)),
      shown.map((id) => chip(id, true)),
      allowed.length > shown.length && el("span.muted", `and ${(allowed.length - shown.length).toLocaleString("en")} more`),
    );
  }, (error) => fill(summary, error.message));

  input.oninput = refresh;
  return Object.assign(el(".search", el(".row", input, summary), results), {
    show(name, listAll) {
      [maskName, always] = [name, listAll];
      return refresh();
    },
  });
}
