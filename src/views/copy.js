
// Copies the text below the clicked button. Where the browser forbids that, the text is left selected.
document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches("button.copy")) return;
  const text = button.nextElementSibling;
  getSelection().selectAllChildren(text);
  button.textContent = await (navigator.clipboard?.writeText(text.textContent) ?? Promise.reject()).then(
    () => "Copied",
    () => "Selected: press Ctrl+C",
  );
});
