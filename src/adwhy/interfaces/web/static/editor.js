// The copy editor. Each text box is a plain textarea, so the browser handles typing, undo and IMEs. The highlights are
// a second copy of the text, in a layer under it.
import { addDelegatedListener, errorCount, getElement, sendRequest, showError, uploadFile } from "./common.js";

const DEBOUNCE_MILLISECONDS = 250;
const cellControls = [...document.querySelectorAll("[data-cell]")];
// One option sets all of the comparison group's columns: its value is their cells, as JSON.
const groupSelect = getElement("group");
const readDraft = () => ({
  ...Object.fromEntries(cellControls.map((cell) => [cell.dataset.cell, cell.value || null])),
  ...JSON.parse(groupSelect?.value || "{}"),
});
const undoStack = [],
  removedDrafts = [];
let isComposing = false,
  isEvaluating = false,
  isUndoing = false;
let evaluatedJson = "",
  latestJson = "",
  errorCountAtEdit = 0,
  explanationMilliseconds = 0,
  explanationController,
  debounceTimer,
  savedDraftQueue = Promise.resolve();

/** Keep the highlights before and after the changed text until the server responds. */
function realignHighlights(textarea) {
  const nodes = [...textarea.previousElementSibling.childNodes],
    before = [],
    after = [];
  let changedText = textarea.value;
  while (nodes.length && changedText.startsWith(nodes[0].textContent)) {
    changedText = changedText.slice(nodes[0].textContent.length);
    before.push(nodes.shift());
  }
  while (nodes.length && changedText.endsWith(nodes.at(-1).textContent)) {
    changedText = changedText.slice(0, changedText.length - nodes.at(-1).textContent.length);
    after.unshift(nodes.pop());
  }
  textarea.previousElementSibling.replaceChildren(...before, ...(changedText ? [changedText] : []), ...after);
}

/** Score the latest draft, one request at a time, and never during an IME composition. */
async function evaluateDraft() {
  const draft = readDraft(),
    draftJson = JSON.stringify(draft);
  sessionStorage.draft = draftJson;
  updateRewritesState();
  if (draftJson !== latestJson) {
    [latestJson, errorCountAtEdit] = [draftJson, errorCount];
    explanationController?.abort();
  }
  if (isEvaluating || isComposing) return;
  clearTimeout(debounceTimer);
  if (draftJson === evaluatedJson) {
    // A slow explanation waits for a pause in the typing, since it would delay the next score.
    debounceTimer = setTimeout(explainDraft, Math.min(explanationMilliseconds, DEBOUNCE_MILLISECONDS));
    return;
  }
  isEvaluating = true;
  for (const id of ["effects", "edits"]) getElement(id)?.setAttribute("inert", "");
  try {
    getElement("score").innerHTML = (await sendRequest("POST", "/editor/score", { json: draft })).html;
    getElement("evaluation").inert = false;
    getElement("score-summary").replaceChildren(
      ...["rate", "lift"].flatMap((id) => (getElement(id) ? [cloneWithoutId(getElement(id))] : [])),
    );
    if (errorCount === errorCountAtEdit) showError(); // An error from a later action stays visible.
  } catch (error) {
    getElement("evaluation").inert = true; // Dimmed, since it shows the last draft that could be scored.
    getElement("score-summary").replaceChildren();
    showError(error.message);
    errorCountAtEdit = errorCount; // The next successful evaluation dismisses this error.
  }
  [isEvaluating, evaluatedJson] = [false, draftJson];
  evaluateDraft();
}

/** Show the word effects of the draft that was scored last. They take one encoding for each word. */
async function explainDraft() {
  if (!getElement("evaluation").inert) {
    explanationController?.abort();
    const { signal } = (explanationController = new AbortController());
    const startTime = performance.now();
    const result = await sendRequest("POST", "/editor/appraisal", { json: JSON.parse(evaluatedJson), signal }).catch(
      (error) => void (signal.aborted || showError(error.message)),
    );
    const elapsed = performance.now() - startTime;
    explanationMilliseconds = signal.aborted ? Math.max(explanationMilliseconds, elapsed) : elapsed;
    if (signal.aborted || !result) return;
    getElement("effects").innerHTML = result.html;
    getElement("effects").inert = false;
    for (const textarea of cellControls.filter((cell) => cell.matches("textarea"))) {
      textarea.previousElementSibling.innerHTML = result.marks[textarea.dataset.cell] ?? "";
      realignHighlights(textarea);
    }
  }
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(handleTypingPause, DEBOUNCE_MILLISECONDS);
}

function cloneWithoutId(element) {
  const copy = element.cloneNode(true);
  copy.removeAttribute("id");
  return copy;
}

const readPlatformQuery = () => (getElement("platform").value ? { platform: getElement("platform").value } : {});

/** Show what `check` finds in the draft, unless the draft or the platform has changed meanwhile. */
async function checkDraft() {
  const readRequest = () => ({ json: readDraft(), query: readPlatformQuery() });
  const request = readRequest();
  const { html } = await sendRequest("POST", "/editor/findings", request).catch(() => ({ html: "" }));
  if (JSON.stringify(request) === JSON.stringify(readRequest())) getElement("findings").innerHTML = html;
}

/** Rewrites replace a whole text, so they are usable only while it is the one that they were written from, or one of them. */
function updateRewritesState() {
  const buttons = [...document.querySelectorAll("#rewrites .edit")];
  if (!buttons.length) return;
  const texts = [getElement("rewrites").dataset.source, ...buttons.map((button) => button.dataset.text)];
  getElement("rewrites").inert = !texts.includes(readDraft()[buttons[0].dataset.column]);
}

async function rewriteDraft(button) {
  const [draft, column, label] = [readDraft(), getElement("rewritten-column").value, button.textContent];
  const query = { column, style: getElement("style").value, ...readPlatformQuery() };
  [button.disabled, button.textContent] = [true, button.dataset.busyText];
  try {
    const { html } = await sendRequest("POST", "/editor/rewrites", { json: draft, query });
    Object.assign(getElement("rewrites"), { innerHTML: html, inert: false }).dataset.source = draft[column];
    updateRewritesState();
  } finally {
    [button.disabled, button.textContent] = [false, label];
  }
}

/** Announce the score to screen readers, and request findings and suggested edits. */
async function handleTypingPause() {
  getElement("live-status").textContent = [...getElement("score-summary").children]
    .map((child) => child.textContent)
    .join(", ");
  if (getElement("findings")) checkDraft();
  if (!getElement("edits")) return;
  const draftJson = evaluatedJson;
  const { html } = await sendRequest("POST", "/editor/edits", { json: JSON.parse(draftJson) }).catch(() => ({
    html: "",
  }));
  if (draftJson !== JSON.stringify(readDraft())) return;
  getElement("edits").innerHTML = html;
  getElement("edits").removeAttribute("inert");
}

/** A select gains an option for a value that it lacks, so that opening a draft never changes it. */
function setValue(control, value, label = value) {
  if (control.matches("select") && ![...control.options].some((option) => option.value === value)) {
    control.add(new Option(label, value));
  }
  control.value = value;
  if (control.matches("textarea")) realignHighlights(control);
  if (control.type === "hidden") {
    control.nextElementSibling.value = value.replace(/^.*\/\S+ /, "");
    control.parentElement.querySelector("[data-clear]").hidden = !value;
  }
}

/** Show a whole draft. A column that it lacks is blank. */
function showDraft(values) {
  for (const cell of cellControls) setValue(cell, values[cell.dataset.cell] ?? "");
  if (!groupSelect) return;
  const columns = JSON.parse(groupSelect.dataset.columns).filter((column) => column in values);
  const encodeGroup = (source) => JSON.stringify(source, columns);
  const label = columns
    .map((column) => values[column])
    .filter(Boolean)
    .reverse()
    .join(" · ");
  const matches = [...groupSelect.options].filter(
    ({ value }) => value && encodeGroup(JSON.parse(value)) === encodeGroup(values),
  );
  setValue(groupSelect, !label ? "" : matches.length === 1 ? matches[0].value : encodeGroup(values), label);
}

/** Show a draft that the user did not type, and record the change for Undo. */
function applyDraft(values) {
  const controls = groupSelect ? [...cellControls, groupSelect] : cellControls;
  const previousValues = controls.map((control) => control.value);
  showDraft(values);
  const changes = controls
    .map((control, index) => ({ control, before: previousValues[index], after: control.value }))
    .filter(({ before, after }) => before !== after);
  if (changes.length) {
    undoStack.push(changes);
    getElement("undo")?.removeAttribute("hidden");
  }
  evaluateDraft();
}

/** Revert `changes`, and keep whatever the user has typed or chosen since. */
async function revertChanges(changes) {
  const textChanges = changes.filter(({ control }) => control.matches("textarea"));
  const versions = textChanges.map(({ control, before, after }) => [before, after, control.value]);
  const texts = await sendRequest("POST", "/editor/undo", { json: versions });
  if (textChanges.some(({ control }, index) => control.value !== versions[index][2])) return revertChanges(changes);
  textChanges.forEach(({ control }, index) => setValue(control, texts[index]));
  for (const { control, before, after } of changes) {
    if (!control.matches("textarea") && control.value === after) setValue(control, before);
  }
  evaluateDraft();
}

/** Requests run in order, so the list always ends on the latest state. */
function syncSavedDrafts(method, json) {
  const request = savedDraftQueue.then(async () => {
    getElement("saved-drafts").innerHTML = (await sendRequest(method, "/editor/kept", { json })).html;
  });
  savedDraftQueue = request.catch(() => {});
  return request;
}

/** The first click of a double click can move another button under the pointer, so the second is ignored. */
function addSingleClickListener(selector, handler) {
  addDelegatedListener("click", selector, (button, event) => event.detail < 2 && handler(button));
}

const getMediaColumn = (control) => control.closest(".file").querySelector("[data-cell]").dataset.cell;
const getSavedDraft = (button) => JSON.parse(button.parentElement.dataset.draft);

addDelegatedListener("compositionstart", "textarea", () => (isComposing = true));
addDelegatedListener("compositionend", "textarea", () => ((isComposing = false), evaluateDraft()));
addDelegatedListener(
  "input",
  "[data-cell], #group",
  (cell) => (cell.matches("textarea") && realignHighlights(cell), evaluateDraft()),
);
addDelegatedListener("change", "[type=file]", async (input) => {
  const [file] = input.files;
  if (!file) return;
  try {
    const { name } = await uploadFile(file.name, file, { sketch: true, slot: input.dataset.slot });
    showError();
    applyDraft({ ...readDraft(), [getMediaColumn(input)]: name });
  } finally {
    input.value = "";
  }
});
addDelegatedListener("click", "[data-clear]", (button) => {
  applyDraft({ ...readDraft(), [getMediaColumn(button)]: null });
  button.parentElement.querySelector("[type=file]").focus();
});
addSingleClickListener(".edit", ({ dataset }) => {
  applyDraft({ ...readDraft(), [dataset.column]: dataset.text });
  cellControls.find((cell) => cell.dataset.cell === dataset.column).focus();
});
addDelegatedListener("change", "#platform", checkDraft);
addSingleClickListener("#rewrite", rewriteDraft);
addDelegatedListener("click", "#undo", async (button) => {
  if (isUndoing) return;
  isUndoing = true;
  try {
    await revertChanges(undoStack.pop());
  } finally {
    isUndoing = false;
    if ((button.hidden = !undoStack.length)) cellControls[0].focus();
  }
});
addSingleClickListener("#save-draft", async () => {
  await syncSavedDrafts("PUT", readDraft());
  getElement("saved-drafts").scrollIntoView({ block: "nearest" });
});
addSingleClickListener("[data-open]", (button) => (applyDraft(getSavedDraft(button)), cellControls[0].focus()));
addSingleClickListener("[data-remove-draft]", async (button) => {
  const removedDraft = getSavedDraft(button);
  button.disabled = true;
  await syncSavedDrafts("DELETE", removedDraft).finally(() => (button.disabled = false));
  removedDrafts.push(removedDraft);
  getElement("restore").hidden = false;
  getElement("saved-drafts-heading").focus({ preventScroll: true });
});
addSingleClickListener("#restore", async (button) => {
  const removedDraft = removedDrafts.at(-1);
  await syncSavedDrafts("POST", removedDraft);
  if (removedDrafts.includes(removedDraft)) removedDrafts.splice(removedDrafts.indexOf(removedDraft), 1);
  if ((button.hidden = !removedDrafts.length)) getElement("saved-drafts-heading").focus();
});

// A draft saved under a model with other columns would leave every control blank.
const sessionDraft = JSON.parse(sessionStorage.draft ?? "{}");
if (cellControls.some((cell) => cell.dataset.cell in sessionDraft)) showDraft(sessionDraft);
evaluateDraft();
syncSavedDrafts("GET").catch((error) => showError(error.message));
