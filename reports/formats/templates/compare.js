// Picking two rows shows their difference in each column, which was worked out when the page was written.
for (const box of document.querySelectorAll(".compare")) {
  const { columns } = JSON.parse(box.querySelector("script").textContent);
  const picks = [...box.querySelectorAll("select")];
  const show = () => {
    const [first, second] = picks.map((pick) => pick.selectedIndex);
    box.querySelector("tbody").replaceChildren(...columns.map(({ title, scores, gaps }) => {
      const line = document.createElement("tr");
      for (const text of [title, ...gaps[first][second], scores[first], scores[second]]) {
        line.insertCell().textContent = text || "–";
      }
      return line;
    }));
  };
  picks.forEach((pick) => pick.addEventListener("change", show));
  // After Back, a browser restores the picks once the page has loaded, and sends no change.
  addEventListener("pageshow", () => setTimeout(show));
  show();
}
