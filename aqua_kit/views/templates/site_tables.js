// A table that is too wide for the page is set tighter. If that is not enough, each row becomes a card, with each value
// under its heading. One that has no single row of headings scrolls instead, by keyboard too.
(() => {
  // By the characters in the longest of a column's texts, or of their words.
  function widthOf(cells) {
    const texts = cells.map((cell) => cell.textContent.trim());
    if (texts.some((text) => text.length > 32)) return "sentence";
    if (texts.some((text) => /\S{13}/.test(text))) return "long-word";
    return texts.some((text) => text.length > 16) ? "phrase" : "short";
  }

  function label(table) {
    const [headings, ...rows] = table.rows;
    const regular = (row) => row.cells.length === headings.cells.length && row.querySelector(":scope > td");
    if (!rows.length || headings.querySelector("td") || !rows.every(regular)) return;
    headings.classList.add("headings");
    for (const [column, heading] of [...headings.cells].entries()) {
      const cells = rows.map((row) => row.cells[column]), width = widthOf(cells);
      for (const cell of cells) {
        cell.classList.add(width);
        cell.classList.toggle("subject", !column && (rows.length > 1 || width !== "short"));
        if (heading.textContent.trim()) cell.dataset.heading = heading.textContent.trim();
      }
    }
  }

  function fit(tables) {
    const tooWide = (table) => table.scrollWidth > table.clientWidth;
    for (const table of tables) table.classList.remove("tight", "stacked");
    for (const table of tables.filter(tooWide)) table.classList.add("tight");
    for (const table of tables.filter(tooWide)) {
      if (table.querySelector(".headings")) table.classList.replace("tight", "stacked");
    }
    const scrolling = tables.filter(tooWide);
    for (const table of tables) {
      if (scrolling.includes(table)) table.tabIndex = 0;
      else table.removeAttribute("tabindex");
    }
  }

  const tablesIn = (part) => [...part.querySelectorAll("table")];
  const main = document.querySelector("main");
  tablesIn(main).forEach(label);
  fit(tablesIn(main));
  let width = main.clientWidth;
  addEventListener("resize", () => {
    if (width === main.clientWidth) return;
    width = main.clientWidth;
    fit(tablesIn(main));
  });
  main.addEventListener("toggle", (event) => fit(tablesIn(event.target)), true);
})();
