// A table or figure that is wider than the page says so, and can be scrolled from the keyboard.
const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const overflows = target.scrollWidth > target.clientWidth + 1;
    target.classList.toggle("overflows", overflows);
    if (overflows) target.tabIndex = 0;
    else target.removeAttribute("tabindex");
  }
});
for (const box of document.querySelectorAll(".scroll")) widths.observe(box);

// A link to a folded section unfolds it, and so does an address that names one.
function unfold(hash) {
  const target = document.getElementById(new URLSearchParams(hash.slice(1)).get("at") ?? hash.slice(1));
  const fold = target?.matches(".folded") ? target.firstElementChild : target;
  if (fold instanceof HTMLDetailsElement) fold.open = true;
}
addEventListener("click", (event) => unfold(event.target.closest('a[href^="#"]')?.hash ?? ""));
addEventListener("hashchange", () => unfold(location.hash));
unfold(location.hash);

// Paper cannot be unfolded.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const each of folded) each.open = true;
});
addEventListener("afterprint", () => {
  for (const each of folded) each.open = false;
});
