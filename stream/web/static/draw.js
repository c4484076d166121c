// Elements and charts. Text only ever becomes a text node, so a document cannot bring markup with it.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const chart = (width, height, label, kind, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": label, class: kind }, ...children);

/** A link within the dashboard. It keeps the language and the theme, and with `stay` the view too. */
export function link(parameters, text, attributes = {}, stay = false) {
  return html("a", { href: address(parameters, stay), "data-view": "", ...attributes }, text);
}

export function address(parameters, stay = false) {
  const kept = [...new URLSearchParams(location.search)].filter(([name]) => stay || ["lang", "theme"].includes(name));
  return `?${new URLSearchParams({ ...Object.fromEntries(kept), ...parameters })}`;
}

/** Each column is [heading, cell of a row, class]. */
export function table(columns, rows) {
  const head = columns.map(([heading, , kind]) => html("th", { class: kind, scope: "col" }, heading));
  const body = rows.map((row) => html("tr", {}, columns.map(([, cell, kind]) => html("td", { class: kind }, cell(row)))));
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
}

export function bars(counts, kind, firstRecent = 0) {
  const highest = Math.max(...counts, 1);
  const shapes = counts.map((count, place) => {
    const height = Math.max((40 * count) / highest, 0.6);
    const shade = place < firstRecent ? "bar old" : "bar";
    return svg("rect", { x: place * 10 + 1, y: 40 - height, width: 8, height, class: shade }, svg("title", {}, String(count)));
  });
  return chart(counts.length * 10, 40, counts.join(", "), kind, shapes);
}

/** The scale is at least 0.2 high, so that a steady value looks steady. */
export function line(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const range = Math.max(high - low, 0.2);
  const points = (values.length > 1 ? values : [...values, ...values]).map(
    (value, place, all) => `${(100 * place) / (all.length - 1)},${10 - (18 * (value - (low + high) / 2)) / range}`,
  );
  return chart(100, 20, `${low} – ${high}`, null, svg("polyline", { points: points.join(" ") }));
}

export function signedBar(value, largest) {
  const width = (50 * Math.abs(value)) / (largest || 1);
  const shape = { x: value < 0 ? 50 - width : 50, y: 4, width, height: 12, class: value < 0 ? "negative" : "bar" };
  return chart(100, 20, String(value), null, svg("rect", shape));
}

export function matrix(names, rows, label) {
  const [margin, cell] = [125, Math.min(40, 400 / names.length)];
  const middle = (place) => margin + (place + 0.5) * cell + 3;
  const labels = names.flatMap((name, place) => [
    svg("text", { x: margin - 5, y: middle(place), "text-anchor": "end" }, name),
    svg("text", { transform: `translate(${middle(place)} ${margin - 5}) rotate(-90)` }, name),
  ]);
  const cells = rows.flatMap((row, down) =>
    row.map((value, across) => {
      const place = { x: margin + across * cell, y: margin + down * cell, width: cell - 1, height: cell - 1 };
      const shade = { class: value < 0 ? "negative" : "bar", opacity: Math.max(Math.abs(value), 0.03) };
      return svg("rect", { ...place, ...shade }, svg("title", {}, `${names[down]}, ${names[across]}: ${value}`));
    }),
  );
  const size = margin + names.length * cell;
  return chart(size, size, label, "matrix", labels, cells);
}
