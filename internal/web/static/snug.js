// @ts-check
// The server draws every page, and they all work without this. It only asks for them again, and patches in what has changed.

const refreshPause = 2000;
const typingPause = 200;

/** What the user has done to an element outlasts a patch. */
const usersAttributes = ["open", "selected"];

/**
 * Makes a node like another, keeping focus, scrolling and typed text. Nodes with different IDs are different things.
 * @param {ChildNode} node
 * @param {ChildNode} wanted
 */
function patch(node, wanted) {
	if (node.isEqualNode(wanted)) return;
	if (node instanceof Text && wanted instanceof Text) {
		node.data = wanted.data;
	} else if (!(node instanceof Element && wanted instanceof Element) || node.nodeName !== wanted.nodeName || node.id !== wanted.id) {
		node.replaceWith(wanted);
	} else if (node.hasAttribute("data-hold") && node.getAttribute("data-hold") !== wanted.getAttribute("data-hold")) {
		hold(node);
	} else {
		patchAttributes(node, wanted);
		const children = [...node.childNodes];
		const wantedChildren = [...wanted.childNodes];
		wantedChildren.forEach((child, i) => (children[i] ? patch(children[i], child) : node.append(child)));
		children.slice(wantedChildren.length).forEach((child) => child.remove());
	}
}

/**
 * @param {Element} element
 * @param {Element} wanted
 */
function patchAttributes(element, wanted) {
	for (const name of new Set([...element.getAttributeNames(), ...wanted.getAttributeNames()])) {
		const value = wanted.getAttribute(name);
		if (usersAttributes.includes(name) || value === element.getAttribute(name)) continue;
		if (value === null) element.removeAttribute(name);
		else element.setAttribute(name, value);
	}
}

/**
 * A plan never changes under the pointer of someone who is about to approve it.
 * @param {Element} section
 */
function hold(section) {
	section.querySelector(".outdated")?.removeAttribute("hidden");
	section.querySelectorAll("button").forEach((button) => (button.disabled = true));
}

/** Requests go one at a time, so that each starts from what the one before it drew. */
let pending = Promise.resolve();

/** @param {() => Request} request */
function redraw(request) {
	const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
	pending = pending.then(async () => {
		try {
			const response = await fetch(request(), { signal: AbortSignal.timeout(30_000) });
			if (response.redirected) return location.reload(); // the session has ended
			const page = new DOMParser().parseFromString(await response.text(), "text/html");
			const [shown, wanted] = [document.querySelector("main"), page.querySelector("main")];
			if (shown && wanted) patch(shown, wanted);
			offline.hidden = wanted !== null;
		} catch {
			offline.hidden = false;
		}
	});
	return pending;
}

async function keepLive() {
	// A table does not shift while it is being read by keyboard, or text while it is being copied.
	const busy = document.querySelector("td :focus-visible") !== null || document.getSelection()?.isCollapsed === false;
	if (document.querySelector("main[data-live]") && !document.hidden && !busy) await redraw(() => new Request(location.href));
	setTimeout(keepLive, refreshPause);
}

/**
 * @param {HTMLFormElement} form
 * @param {string} [button] the value of the one that was pressed
 */
function fields(form, button) {
	const values = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
	if (button) values.set("do", button);
	return values;
}

/**
 * @param {HTMLFormElement} form
 * @param {string} [button]
 */
function preview(form, button) {
	return redraw(() => new Request(form.action, { method: "POST", body: fields(form, button) }));
}

/** @param {HTMLFormElement} form */
function filter(form) {
	history.replaceState(null, "", `?${fields(form)}`);
	return redraw(() => new Request(location.href));
}

let typing = 0;

document.addEventListener("input", ({ target }) => {
	const form = target instanceof Element ? target.closest("form") : null;
	if (!form?.matches("[data-preview], [data-filter]")) return;
	clearTimeout(typing);
	typing = setTimeout(() => (form.matches("[data-preview]") ? preview(form) : filter(form)), target instanceof HTMLSelectElement ? 0 : typingPause);
});

document.addEventListener("submit", (event) => {
	const form = /** @type {HTMLFormElement} */ (event.target);
	const button = event.submitter?.getAttribute("value") ?? "submit";
	if (form.dataset.confirm && !confirm(form.dataset.confirm)) {
		event.preventDefault();
	} else if (form.matches("[data-preview]") && button !== "submit") {
		event.preventDefault();
		preview(form, button);
	}
});

setTimeout(keepLive, refreshPause);
