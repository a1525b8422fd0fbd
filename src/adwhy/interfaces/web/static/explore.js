// The Explore page. Its state is the query string, and the server renders the elements marked data-live for each.
import { addDelegatedListener, getElement, sendRequest, showError } from "./common.js";
import { patchNode } from "./patch.js";

const INPUT_DEBOUNCE_MS = 200;
let latestRequestId = 0,
  debounceTimer;

/** Show the table of `parameters`. The value of `editedInput` is kept, since the user may still be typing. */
async function showQuery(parameters, editedInput = null) {
  const requestId = ++latestRequestId;
  const html = await sendRequest("GET", "/explore", { query: Object.fromEntries(parameters) });
  if (requestId !== latestRequestId) return;
  showError();
  const newDocument = new DOMParser().parseFromString(html, "text/html");
  if (!newDocument.getElementById("query")) return location.reload(); // The files were removed in another tab.
  for (const element of newDocument.querySelectorAll("[data-live]")) {
    patchNode(getElement(element.id), element, (input) => input === editedInput);
  }
  updateLanguageLink(parameters);
}

function updateLanguageLink(parameters) {
  const link = document.querySelector("a.language");
  link.search = new URLSearchParams({ ...Object.fromEntries(parameters), language: link.lang });
}

function submitForm(control) {
  const parameters = new URLSearchParams([...new FormData(control.form)].filter(([, value]) => value));
  if (control.name === "filter_by") parameters.delete("filter_value");
  history.replaceState(null, "", `?${parameters}`);
  showQuery(parameters, control.matches("input") ? control : null).catch((error) => showError(error.message));
}

addDelegatedListener("change", "#query select", submitForm);
addDelegatedListener("input", "#query input", (input) => {
  clearTimeout(debounceTimer);
  latestRequestId += 1; // A pending response predates this input.
  debounceTimer = setTimeout(submitForm, INPUT_DEBOUNCE_MS, input);
});
addDelegatedListener("submit", "#query", (_, event) => event.preventDefault());
addDelegatedListener("click", "a[data-query]", async (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  clearTimeout(debounceTimer);
  history.pushState(null, "", link.href);
  await showQuery(new URLSearchParams(location.search));
  if (getElement("result").getBoundingClientRect().top < 0) getElement("result").scrollIntoView();
});
addEventListener("popstate", () => location.reload());
updateLanguageLink(new URLSearchParams(location.search));
