// Marks edits by key or button, and refreshes the sections that have `data-live`.

const REFRESH_MS = 3000;
const MARKS = { g: "good", b: "bad", u: null };
const MOVES = { j: 1, k: -1 };

const edits = [...document.querySelectorAll(".edit")];
const statusLine = document.getElementById("status");
let selected = null;
// Marks go out in the order of the key presses, so that the last one holds.
let saving = Promise.resolve();

// A page that was opened with a password in its address cannot fetch a relative one.
function address(relative) {
  return new URL(relative, location.origin + location.pathname);
}

function select(edit) {
  selected?.classList.remove("selected");
  selected = edit;
  selected?.classList.add("selected");
}

function move(step) {
  const edit = edits[edits.indexOf(selected) + step];
  edit?.focus({ preventScroll: true });
  edit?.scrollIntoView({ block: "nearest" });
}

async function save(edit, mark) {
  const body = JSON.stringify({ run: edit.dataset.run, event: Number(edit.dataset.event), mark });
  try {
    const reply = await fetch(address("marks"), { method: "POST", body });
    if (!reply.ok) throw new Error(await reply.text());
  } catch (error) {
    statusLine.textContent = `The mark was not saved: ${error.message}`;
    statusLine.scrollIntoView({ block: "nearest" });
    return;
  }
  statusLine.textContent = "";
  edit.dataset.mark = mark ?? "";
  for (const button of edit.querySelectorAll(".marks button")) {
    button.setAttribute("aria-pressed", button.value === mark);
  }
}

function queueMark(edit, mark) {
  saving = saving.then(() => save(edit, mark));
}

async function refresh() {
  try {
    if (document.hidden) return;
    const reply = await fetch(address(location.search));
    if (!reply.ok) throw new Error(await reply.text());
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    for (const section of document.querySelectorAll("[data-live]")) {
      const replacement = fresh.getElementById(section.id);
      if (replacement.innerHTML !== section.innerHTML) section.replaceWith(replacement);
    }
    statusLine.textContent = "";
  } catch (error) {
    statusLine.textContent = `The page is out of date: ${error.message}`;
  } finally {
    setTimeout(refresh, REFRESH_MS);
  }
}

for (const edit of edits) {
  edit.addEventListener("focusin", () => select(edit));
  for (const button of edit.querySelectorAll(".marks button")) {
    button.addEventListener("click", () => {
      queueMark(edit, edit.dataset.mark === button.value ? null : button.value);
    });
  }
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, select");
  if (!selected || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (Object.hasOwn(MOVES, event.key)) move(MOVES[event.key]);
  if (Object.hasOwn(MARKS, event.key)) queueMark(selected, MARKS[event.key]);
});

select(edits[0]);
if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
