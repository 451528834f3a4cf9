// Sorts a table by the clicked column. Cells without a number go last, whichever way it sorts.
document.addEventListener("click", (event) => {
  const heading = event.target.closest("table.sortable th");
  if (!heading) return;
  const isNumeric = heading.classList.contains("n");
  const current = heading.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : isNumeric;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, number: parseFloat(text.replace(/[$,]/g, "")) };
  });
  const sign = descending ? -1 : 1;
  rows.sort((a, b) =>
    isNumeric
      ? isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number)
      : sign * a.text.localeCompare(b.text, undefined, { numeric: true }),
  );
  body.append(...rows.map((entry) => entry.row));
});
