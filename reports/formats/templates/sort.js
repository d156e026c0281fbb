// A click on a heading sorts its table best first, and a second click reverses that. Rows without a value go last.
const byText = (a, b) => a.textContent.localeCompare(b.textContent, "en", { numeric: true });
for (const table of document.querySelectorAll("table.scores")) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, at) => heading.addEventListener("click", () => {
    const current = heading.getAttribute("aria-sort");
    const descending = current ? current === "ascending" : heading.dataset.direction === "1";
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const rows = [...table.tBodies[0].rows].sort((first, second) => {
      const [a, b] = [first.cells[at], second.cells[at]];
      const [lacksA, lacksB] = [a, b].map((cell) => cell.dataset.value === undefined);
      if (lacksA !== lacksB) return lacksA - lacksB;
      const order = lacksA ? byText(a, b) : a.dataset.value - b.dataset.value;
      return descending ? -order : order;
    });
    table.classList.add("sorted");
    table.tBodies[0].append(...rows);
  }));
}
