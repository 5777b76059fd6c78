// Making elements. A string among the children becomes text, and is never parsed as markup.

export function html(tag, attributes, children = []) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, children = []) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function note(text) {
  return html("p", { class: "note" }, [text]);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  for (const child of children) {
    element.append(child);
  }
  return element;
}
