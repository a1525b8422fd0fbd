// Helpers for every page. Scripts insert only HTML that the server has rendered and escaped.

export const getElement = (id) => document.getElementById(id);

const MAX_UPLOAD_BYTES = 500 * 2 ** 20;
const errorToast = getElement("error-toast");
errorToast.querySelector("button").onclick = () => showError();
document.cookie = `adwhy-language=${document.documentElement.lang}; path=/; max-age=31536000; samesite=lax`;
getElement("print")?.addEventListener("click", () => document.querySelector("iframe").contentWindow.print());

addDelegatedListener("click", "#open-pretrained", async (button) => {
  button.disabled = true;
  await sendRequest("POST", "/editor/pretrained").finally(() => (button.disabled = false));
  location.reload();
});

// A browser prints only the visible part of a frame, so its own Print command gets a copy of the frame's document.
addEventListener("beforeprint", () => {
  const frameDocument = document.querySelector("iframe")?.contentDocument;
  if (!frameDocument?.body) return;
  const visibleElements = [...document.body.children].filter((element) => !element.hidden);
  const copies = [...frameDocument.querySelectorAll("head style, body > *")].map((node) => node.cloneNode(true));
  for (const element of visibleElements) element.hidden = true;
  document.body.append(...copies);
  const restorePage = () => {
    for (const copy of copies) copy.remove();
    for (const element of visibleElements) element.hidden = false;
  };
  addEventListener("afterprint", restorePage, { once: true });
});

/** The number of errors that have been shown. */
export let errorCount = 0;

/** Show an error message. An empty one hides the toast. */
export function showError(message = "") {
  if (message) errorCount += 1;
  errorToast.hidden = !message;
  errorToast.querySelector("span").textContent = message;
}

/** Return the response's HTML or JSON. Throw the server's message for an error status. */
export async function sendRequest(method, path, { query = {}, json, body, signal } = {}) {
  const url = `${path}?${new URLSearchParams({ ...query, language: document.documentElement.lang })}`;
  const options =
    json === undefined ? { body } : { body: JSON.stringify(json), headers: { "Content-Type": "application/json" } };
  const response = await fetch(url, { method, signal, ...options }).catch(() => null);
  if (!response || response.status >= 500) throw new Error(errorToast.dataset.unreachableText);
  if (response.status === 413) throw new Error(errorToast.dataset.tooLargeText);
  if (!response.ok) throw Object.assign(new Error((await response.json()).error), { status: response.status });
  return response.headers.get("Content-Type").startsWith("text/html") ? response.text() : response.json();
}

export function uploadFile(name, file, query = {}) {
  if (file.size > MAX_UPLOAD_BYTES) throw new Error(`${name}: ${errorToast.dataset.tooLargeText}`);
  return sendRequest("PUT", "/files", { query: { name, ...query }, body: file });
}

/** Handle an event on any current or future element that matches `selector`, and show what `handler` throws. */
export function addDelegatedListener(type, selector, handler) {
  document.addEventListener(type, async (event) => {
    const element = event.target.closest?.(selector);
    if (!element) return;
    try {
      await handler(element, event);
    } catch (error) {
      showError(error.message);
    }
  });
}
