// Update a DOM tree in place. Replacing it would close an open list, drop the focus and lose a click in progress.

/** Make `target` equal `source`. A control for which `isEditing` is true keeps its value. */
export function patchNode(target, source, isEditing) {
  if (target.nodeType !== Node.ELEMENT_NODE) {
    if (target.data !== source.data) target.data = source.data;
    return;
  }
  const { value, checked } = source;
  if (!target.isEqualNode(source)) {
    for (const name of target.getAttributeNames()) if (!source.hasAttribute(name)) target.removeAttribute(name);
    for (const attribute of source.attributes) {
      if (target.getAttribute(attribute.name) !== attribute.value) target.setAttribute(attribute.name, attribute.value);
    }
  }
  patchChildren(target, source, isEditing);
  if (target.matches("input, select") && !isEditing(target)) {
    if (target.value !== value || target.validity.badInput) target.value = value;
    if (target.type === "checkbox") target.checked = checked;
  }
}

/** Children with an id are matched by it and never moved. Others are matched by position. */
function patchChildren(target, source, isEditing) {
  let next = target.firstChild;
  const removeUntil = (end) => {
    while (next !== end) {
      const unmatched = next;
      next = next.nextSibling;
      unmatched.remove();
    }
  };
  for (const child of [...source.childNodes]) {
    let match = next;
    while (child.id && match && match.id !== child.id) match = match.nextSibling;
    if (match?.nodeName === child.nodeName && match.id === child.id) {
      removeUntil(match);
      patchNode(match, child, isEditing);
      next = match.nextSibling;
    } else target.insertBefore(child, next);
  }
  removeUntil(null);
}
