// Users' text reaches the page only as text nodes, never as markup.

const $ = (id) => document.getElementById(id);

function element(tag, content, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[content].flat());
  return made;
}

// Unlike scrollIntoView, this leaves the page itself where it is.
function scrollWithin(box, child) {
  const [outer, inner] = [box.getBoundingClientRect(), child.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) box.scrollTop += inner.top - outer.top - box.clientHeight / 3;
}
