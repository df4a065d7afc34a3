const [HEIGHT, PAGE] = [23, 100]; // of a one-line row in pixels, and rows

// Cells are set as text, never as HTML.
function add(parent, role, className = "", text = "") {
  const child = parent.appendChild(document.createElement("div"));
  child.setAttribute("role", role);
  return Object.assign(child, { className, textContent: text });
}

// A missing number goes last in either direction.
function compare(one, other, direction) {
  if (typeof one === "string") return direction * one.localeCompare(other, undefined, { numeric: true });
  if (one[0] === null || other[0] === null) return (one[0] === null) - (other[0] === null);
  return direction * (one[0] - other[0]);
}

async function render({ model, el }) {
  const [state, content] = await Promise.all(
    ["state_id", "content_id"].map((key) => model.widget_manager.get_model(model.get(key))),
  );
  const columns = model.get("columns");
  const table = add(el, "table", "aqua aqua-listing tex2jax_ignore mathjax_ignore");
  table.classList.toggle("clickable", model.get("clickable"));
  table.style.setProperty("--columns", columns.map((it) => it.width).join(" "));
  table.dataset.lmSuppressShortcuts = "true"; // or the notebook would take the arrow keys
  const [head, body] = [add(table, "row", "head"), add(table, "rowgroup")];
  const oneLine = columns.every((it) => it.width);
  table.classList.toggle("one-line", oneLine);
  table.style.setProperty("--height", `${HEIGHT}px`);
  table.onscroll = () => draw();
  let rows, kept, sorting, listed, first, chosen;

  for (const [index, { title, width, style, about }] of columns.entries()) {
    if (!width) continue;
    const heading = add(head, "columnheader", style === "number" ? style : "");
    const button = heading.appendChild(document.createElement("button"));
    Object.assign(button, { textContent: title, title: about });
    button.onclick = () => {
      const first = style === "number" ? -1 : 1;
      sorting = { index, direction: sorting?.index === index ? -sorting.direction : first };
      for (const it of head.children) it.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sorting.direction > 0 ? "ascending" : "descending");
      table.scrollTop = 0;
      list();
    };
  }

  function fill() {
    rows = content.get("values").rows.map(([key, cells]) => ({ key, cells }));
    list();
    follow();
  }

  function list() {
    const { shown } = state.get("values");
    kept = rows.filter((it) => !shown || shown[it.key]);
    if (sorting) kept.sort((a, b) => compare(a.cells[sorting.index], b.cells[sorting.index], sorting.direction));
    else if (shown) kept.sort((a, b) => shown[b.key] - shown[a.key]);
    [listed, first] = [JSON.stringify(shown), null];
    draw();
  }

  function element(row) {
    if (!row.element) {
      row.element = add(body, "row");
      row.element.dataset.key = row.key;
      for (const [index, cell] of row.cells.entries()) {
        const { style, width } = columns[index];
        add(row.element, "cell", width ? style : `${style} under`, typeof cell === "string" ? cell : cell[1]);
      }
    }
    return row.element;
  }

  // Of a long table of one-line rows, only three pages around the view are in the document.
  function draw(top = table.scrollTop) {
    const count = oneLine ? 3 * PAGE : kept.length;
    const start = Math.max(Math.min((Math.floor(top / HEIGHT / PAGE) - 1) * PAGE, kept.length - count), 0);
    if (start === first) return;
    const [focused, drawn] = [document.activeElement, kept.slice(start, start + count)];
    body.style.padding = `${start * HEIGHT}px 0 ${(kept.length - start - drawn.length) * HEIGHT}px`;
    body.replaceChildren(...drawn.map(element));
    if (body.contains(focused)) focused.focus({ preventScroll: true });
    first = start;
  }

  function follow() {
    const { shown, trail } = state.get("values");
    if (listed !== JSON.stringify(shown)) list();
    const place = kept.findIndex((it) => it.key === trail?.at(-1));
    chosen?.classList.remove("chosen");
    if (place < 0) return;
    draw(place * HEIGHT);
    chosen = kept[place].element;
    chosen.classList.add("chosen");
    reveal(chosen);
  }

  // scrollIntoView would scroll the notebook too.
  function reveal(row) {
    const lowest = row.offsetTop + row.offsetHeight - table.clientHeight;
    table.scrollTop = Math.min(Math.max(table.scrollTop, lowest), row.offsetTop - head.offsetHeight);
  }

  body.tabIndex = 0;
  if (model.get("clickable")) {
    const choose = (row) => row && model.send({ clicked: Number(row.dataset.key) });
    body.onclick = (event) => event.detail < 2 && choose(event.target.closest("[role=row]"));
    body.onkeydown = (event) => {
      const row = event.target === body ? body.querySelector(".chosen") : event.target;
      const steps = { ArrowDown: row?.nextSibling, ArrowUp: row?.previousSibling, Enter: row };
      if (!(event.key in steps)) return;
      event.preventDefault();
      event.stopPropagation();
      const next = row ? steps[event.key] : body.firstChild;
      if (event.key === "Enter") choose(next);
      else if (next) {
        next.tabIndex = -1;
        next.focus({ preventScroll: true });
        reveal(next);
      }
    };
  }

  const sizes = new ResizeObserver(follow); // a row can't be scrolled to while its tab is hidden
  fill();
  content.on("change:values", fill);
  state.on("change:values", follow);
  sizes.observe(table);
  return () => {
    content.off("change:values", fill);
    state.off("change:values", follow);
    sizes.disconnect();
  };
}

export default { render };
