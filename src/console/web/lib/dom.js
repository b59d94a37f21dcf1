// Elements. A string only ever becomes a text node, so no name or body can turn into markup.

const HANDLERS = ['onclick', 'onchange'];

/** Children may be nodes, strings, numbers and arrays of them. Null and false are left out. */
function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false)
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/**
 * h('a.button', {href}, 'Open') makes an element. The attributes may be left out. A `key` among
 * them tells `show` which element of the last refresh this one stands for.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'key' || name.startsWith('on')) element[name] = value;
    else if (value === true) element.setAttribute(name, '');
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  if (classes.length > 0) element.classList.add(...classes);
  element.append(...nodesOf(rest));
  return element;
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  if (old.type === 'checkbox') old.checked = fresh.checked;
  updateChildren(old, [...fresh.childNodes]);
}

function updateChildren(parent, freshNodes) {
  const identity = (node, position) => `${node.nodeName} ${node.key ?? position}`;
  const unused = new Map([...parent.childNodes].map((node, i) => [identity(node, i), node]));
  const nodes = freshNodes.map((fresh, position) => {
    const old = unused.get(identity(fresh, position));
    if (!old) return fresh;
    unused.delete(identity(fresh, position));
    update(old, fresh);
    return old;
  });
  const kept = new Set(nodes);
  for (const old of [...parent.childNodes]) if (!kept.has(old)) old.remove();
  nodes.forEach((node, position) => {
    const occupant = parent.childNodes[position] ?? null;
    if (occupant !== node) parent.insertBefore(node, occupant);
  });
}

/**
 * Makes `region` hold `children`, and touches only what differs. Replacing it all at each refresh
 * would drop the focus, the selected text, and a click that is half made.
 */
export function show(region, ...children) {
  const focused = document.activeElement;
  updateChildren(region, nodesOf(children));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

/** A line drawing on a grid of 24 by 24. */
export function icon(outline) {
  const namespace = 'http://www.w3.org/2000/svg';
  const svg = document.createElementNS(namespace, 'svg');
  svg.setAttribute('viewBox', '0 0 24 24');
  svg.setAttribute('aria-hidden', 'true');
  svg.appendChild(document.createElementNS(namespace, 'path')).setAttribute('d', outline);
  return svg;
}
