// The Data page. Every change is sent to the server, which then renders the elements marked data-live again.
import { addDelegatedListener, getElement, sendRequest, showError, uploadFile } from "./common.js";
import { patchNode } from "./patch.js";

let queue = Promise.resolve();
let pendingCount = 0,
  errorCount = 0,
  errorCountAtPress = 0;
/** The input whose typed text has not been sent yet. */
let editedInput = null;

/** Changes run one after another, so that a target typed just before Fit is pressed is in that fit. */
function enqueueAction(action) {
  pendingCount += 1;
  document.querySelector("main").ariaBusy = true;
  queue = queue.then(async () => {
    await action().catch((error) => (showError(error.message), (errorCount += 1)));
    if (pendingCount === 1) await refreshPage().catch((error) => showError(error.message));
    pendingCount -= 1;
    document.querySelector("main").ariaBusy = pendingCount > 0;
  });
}

/** Queue a change that the user made, and dismiss the message about the last one. */
function submitChange(action) {
  showError();
  enqueueAction(action);
}

/** Show the server's state. Every control gets its saved value, so a rejected one does not stay visible. */
async function refreshPage() {
  const newDocument = new DOMParser().parseFromString(await sendRequest("GET", "/"), "text/html");
  if (pendingCount > 1) return; // This page lacks a later change, and would reset that control.
  const focusedElement = document.activeElement;
  for (const element of newDocument.querySelectorAll("[data-live]")) {
    patchNode(getElement(element.id), element, (input) => input === editedInput);
  }
  if (!focusedElement.isConnected)
    (getElement(focusedElement.id) ?? getElement("file-input")).focus({ preventScroll: true });
}

/** Yield [relative path, file] for each file under a dropped file or directory. */
async function* iterateFiles(entry) {
  if (entry.name.startsWith(".")) return;
  if (entry.isFile)
    return yield [entry.fullPath.slice(1), await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader();
  for (let children; (children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length;) {
    for (const child of children) yield* iterateFiles(child);
  }
}

/** Upload each file. Return those whose name belongs to a different media file. */
async function uploadFiles(files, query, errors) {
  const conflicts = [];
  Object.assign(getElement("upload-progress"), { hidden: false, max: files.length, value: 0 });
  for (const [name, file] of files) {
    try {
      const saved = await uploadFile(name, file, query);
      if (saved.kind !== "media" && saved.name !== name.split("/").at(-1)) showRenamedFile(saved.name);
    } catch (error) {
      error.status === 409 ? conflicts.push([name, file]) : errors.push(error.message);
    }
    getElement("upload-progress").value += 1;
  }
  getElement("upload-progress").hidden = true;
  return conflicts;
}

function showRenamedFile(name) {
  getElement("renamed").hidden = false;
  getElement("renamed-names").textContent += (getElement("renamed-names").textContent && ", ") + name;
}

function hideRenamedFiles() {
  getElement("renamed").hidden = true;
  getElement("renamed-names").textContent = "";
}

async function submitFiles(files) {
  hideRenamedFiles();
  const errors = [];
  const conflicts = await uploadFiles(files, {}, errors);
  const names = conflicts.map(([name]) => name);
  const question = [
    getElement("file-input").dataset.confirm,
    ...names.slice(0, 10),
    ...(names.length > 10 ? ["…"] : []),
  ].join("\n");
  if (conflicts.length && confirm(question)) await uploadFiles(conflicts, { overwrite: true }, errors);
  if (errors.length) throw new Error(errors.slice(0, 3).join("\n"));
}

addDelegatedListener("change", "#file-input", (input) => {
  const files = [...input.files].map((file) => [file.name, file]);
  input.value = "";
  submitChange(() => submitFiles(files));
});
addDelegatedListener("dragover", "html", (root, event) => (event.preventDefault(), root.classList.add("dragging")));
addDelegatedListener("dragleave", "html", (root) => root.classList.remove("dragging"));
addDelegatedListener("drop", "html", (root, event) => {
  event.preventDefault();
  root.classList.remove("dragging");
  const droppedItems = [...event.dataTransfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  submitChange(async () => {
    const files = [];
    for (const [entry, file] of droppedItems) {
      if (entry) for await (const namedFile of iterateFiles(entry)) files.push(namedFile);
      else if (file) files.push([file.name, file]);
    }
    await submitFiles(files);
  });
});

// An arrow key would choose, and so send, every option on the way, and a rejected one could never be skipped.
addDelegatedListener("keydown", "select", (select, event) => {
  if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey || !select.showPicker) return;
  event.preventDefault();
  select.showPicker();
});
// A handler reads its control at once, since a refresh may alter the control before the change is sent.
addDelegatedListener("change", "[data-move]", (select) => {
  const query = { ...select.closest("li").dataset, to: select.value };
  submitChange(() => sendRequest("PATCH", "/files", { query }));
});
addDelegatedListener("click", "[data-remove]", (button, event) => {
  // The second click of a double click would land on the next file's button.
  if (event.detail > 1 || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  const query = { ...button.closest("li").dataset };
  hideRenamedFiles();
  submitChange(() => sendRequest("DELETE", "/files", { query }));
});
addDelegatedListener("change", "[data-column]", (select) => {
  const query = { column: select.dataset.column, role: select.value };
  submitChange(() => sendRequest("PUT", "/role", { query }));
});
addDelegatedListener("input", "input[data-config]", (input) => (editedInput = input));
addDelegatedListener("change", "[data-config]", saveConfigValue);
// No change event follows typing that leaves the value as it was, such as "1e" in an empty number input.
addDelegatedListener(
  "focusout",
  "input[data-config]",
  (input) => input === editedInput && document.hasFocus() && saveConfigValue(input),
);

function saveConfigValue(control) {
  editedInput = null;
  const value = control.type === "checkbox" ? control.checked : control.value || null;
  // Text that is no number has the value "", which would clear the saved target.
  const isInvalid = control.validity.badInput || (control.type === "number" && value !== null && value <= 0);
  submitChange(async () => {
    if (isInvalid) throw new Error(getElement("fit-config").dataset.invalid);
    await sendRequest("PATCH", "/choices", { json: { [control.id]: value } });
  });
}

addDelegatedListener("click", "#add-to-store", (button) => {
  if (confirm(button.dataset.confirm)) submitChange(() => sendRequest("POST", "/store"));
});
addDelegatedListener("click", "#reset-roles", () =>
  submitChange(() => sendRequest("PATCH", "/choices", { json: { columns: {} } })),
);
// Pressing Fit sends the field that had the focus. If that is rejected, no fit starts with the old value.
addDelegatedListener("pointerdown", "#fit", () => (errorCountAtPress = errorCount));
addDelegatedListener("click", "#fit", (button, event) => {
  if (event.detail > 1) return;
  const isCancel = "cancel" in button.dataset,
    countAtPress = event.detail ? errorCountAtPress : errorCount;
  enqueueAction(async () => {
    if (!isCancel && errorCount > countAtPress) return;
    showError();
    await sendRequest(isCancel ? "DELETE" : "POST", "/fit");
  });
});

async function pollFitStatus() {
  const fit =
    getElement("fit-status").dataset.state === "running" &&
    (await sendRequest("GET", "/fit").catch((error) => showError(error.message)));
  if (fit?.state === "running" && getElement("step")) {
    if (getElement("step").textContent !== fit.step) getElement("step").textContent = fit.step;
    fit.share ? (getElement("step-progress").value = fit.share) : getElement("step-progress").removeAttribute("value");
  } else if (fit) enqueueAction(async () => {});
  await queue;
  setTimeout(pollFitStatus, 400);
}

pollFitStatus();
