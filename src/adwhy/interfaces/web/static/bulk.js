// The Bulk file page: send the chosen decisions and attached files, and show the downloads.

import { addDelegatedListener, getElement, sendRequest, showError } from "./common.js";

const listDecisionRows = () => [...document.querySelectorAll("[data-decision]")];
let changeCount = 0;

function readDecision(row) {
  const amountInput = row.querySelector("[type=number]");
  const decision = JSON.parse(row.dataset.decision);
  return amountInput ? { ...decision, suggested_weekly_spend: amountInput.valueAsNumber } : decision;
}

async function readAttachedFile(inputId) {
  const [file] = getElement(inputId).files;
  if (!file) return null;
  const bytes = new Uint8Array(await file.arrayBuffer());
  return { name: file.name, content: btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")) };
}

// Any change outdates the downloads, also those of a request that is still pending.
addDelegatedListener("input", "main :is(input, select)", (input) => {
  changeCount += 1;
  getElement("bulk-files").replaceChildren();
  if (input.id !== "all-decisions") return;
  for (const row of listDecisionRows()) row.querySelector("[type=checkbox]").checked = input.checked;
});

addDelegatedListener("click", "#create-bulk-files", async () => {
  const initialChangeCount = changeCount;
  const json = {
    platform: getElement("platform").value || null,
    decisions: listDecisionRows().filter((row) => row.querySelector(":checked")).map(readDecision),
    template: await readAttachedFile("template"),
    drafts: await readAttachedFile("drafts"),
  };
  showError();
  const html = await sendRequest("POST", "/bulk", { json });
  if (changeCount !== initialChangeCount) return;
  getElement("bulk-files").innerHTML = html;
  getElement("bulk-files").scrollIntoView({ block: "nearest" });
});
