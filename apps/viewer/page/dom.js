// Building the page. Whatever comes from a file or a person is set as text, never as markup.

export const part = (id) => document.getElementById(id);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A property that starts with "on" is a handler, and any other an attribute. */
export function element(tag, properties = {}, ...children) {
  const isDrawn = ["path", "rect", "line", "circle", "text"].includes(tag);
  const made = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value !== undefined && value !== false) made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

export const button = (properties, ...children) => element("button", { type: "button", ...properties }, ...children);

export function showText(id, text, status = "") {
  part(id).textContent = text;
  part(id).dataset.status = status;
}

export function showTable(id, rows) {
  const cells = (row) => row.map((cell) => element("td", {}, cell));
  part(id).replaceChildren(...rows.map((row) => element("tr", {}, ...cells(row))));
}
