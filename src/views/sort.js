// Sorts a table by the clicked column. Cells without a number go last, whichever way it sorts.
const SECONDS = { s: 1, m: 60, h: 3600 };

function numberIn(text) {
  if (!/^(\d+[hms] ?)+$/.test(text)) return parseFloat(text.replace(/[$,]/g, ""));
  return text.split(" ").reduce((sum, part) => sum + parseInt(part) * SECONDS[part.at(-1)], 0);
}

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
    return { row, text, number: numberIn(text) };
  });
  const sign = descending ? -1 : 1;
  rows.sort((a, b) =>
    isNumeric
      ? isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number)
      : sign * a.text.localeCompare(b.text, undefined, { numeric: true }),
  );
  body.append(...rows.map((entry) => entry.row));
  heading.closest(".scroll").scrollTop = 0;
});
