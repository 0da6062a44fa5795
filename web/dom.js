// Elements are built here alone, and strings only ever become text.

/** @typedef {Node | string | null} Child */

/**
 * @param {string} tag with its classes, as in "p.muted.more"
 * @param {...Child} children
 */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length > 0) element.className = classes.join(" ");
  element.append(...children.filter((child) => child !== null));
  return element;
}

/** @param {string} title @param {HTMLElement} element */
export function titled(title, element) {
  element.title = title;
  return element;
}

/** @param {Maybe} share @param {HTMLElement} element */
export function filled(share, element) {
  element.style.setProperty("--share", String(share ?? 0));
  return element;
}

/** @param {Maybe} share */
export const bar = (share) => h("div.bar", filled(share, h("div")));

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const control = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template Row
 * @typedef {[heading: Child, cell: (row: Row) => Child, classes?: string]} Column
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 */
export function table(rows, columns) {
  const head = h("tr", ...columns.map(([heading, , classes = ""]) => h(`th${classes}`, heading)));
  const body = rows.map((row) => h("tr", ...columns.map(([, cell, classes = ""]) => h(`td${classes}`, cell(row)))));
  const frame = h("div.scroll", h("table", h("thead", head), h("tbody", ...body)));
  frame.tabIndex = 0;
  return frame;
}

/**
 * Makes the children of `parent` equal to `children`. What can stay does, and so keeps its focus and scrolling.
 * @param {Node} parent
 * @param {(Node | null)[]} children
 */
export function render(parent, children) {
  const wanted = children.filter((child) => child !== null);
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.appendChild(child);
    else if (old.isEqualNode(child)) return;
    else if (old instanceof Element && old.cloneNode().isEqualNode(child.cloneNode())) render(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}
