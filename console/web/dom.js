// Elements are built from values and never from markup, so whatever a name or an error holds stays text.

const SVG = "http://www.w3.org/2000/svg";

/** `tag` may carry classes, as in "p.muted". Children may be nested lists, and null or false ones are left out. */
export function h(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  return fill(document.createElement(name), classes, parts);
}

export function svg(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  return fill(document.createElementNS(SVG, name), classes, parts);
}

export function nodes(...children) {
  return children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false && child !== "");
}

function fill(element, classes, parts) {
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  if (classes.length > 0) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(parts));
  return element;
}
