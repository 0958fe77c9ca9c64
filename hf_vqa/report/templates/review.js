// The review page. The server draws the cards and keeps all the state; this sends decisions and moves the focus.
const $ = (selector) => document.querySelector(selector);
const grid = $("main");
let page = 0, pages = 1, problem = "", notice = "";

function warn(text) {
  problem = text;
  write("#problem", problem || notice);
}

function write(selector, text) {
  if ($(selector).textContent !== text) $(selector).textContent = text; // or a screen reader would say it again
}

// With `keepalive`, a decision arrives even if the page is closed or reloaded at once.
async function request(path, body) {
  const options = body && { method: "POST", body: JSON.stringify(body), keepalive: true };
  const response = await fetch(path, options).catch(() => Promise.reject(Error("the command is no longer running")));
  const reply = await response.json();
  if (!response.ok) throw Error(reply.problem);
  ({ pages, notice } = reply);
  write("#count", `${reply.checked.toLocaleString("en")} of ${reply.rows.toLocaleString("en")} checked`);
  write("#pages", String(pages));
  write("#teaching", reply.teaching.lines.join("\n"));
  $("#teach").disabled = reply.teaching.is_running;
  warn(problem);
  return reply;
}

async function open(number) {
  if (grid.querySelector(".unsaved") && !confirm("The red cards are not saved. Leave this page?")) return;
  const wanted = page = Math.min(Math.max(Math.trunc(number) || 1, 1), pages);
  const { html } = await request(`page/${page}`);
  if (wanted !== page) return;
  grid.innerHTML = html;
  $("#page").value = page;
  history.replaceState(null, "", `?page=${page}`);
  scrollTo(0, 0);
  (grid.querySelector("article:not(.checked)") ?? grid.firstElementChild)?.focus();
}

// An empty answer accepts the one shown, and null takes the decision back.
async function decide(card, answer) {
  if (card.matches(".saving")) return;
  card.classList.add("saving");
  if (answer !== null) card.nextElementSibling?.focus();
  try {
    const reply = await request("decide", { key: card.dataset.key, seen: JSON.parse(card.dataset.seen), answer });
    const drawn = document.createRange().createContextualFragment(reply.html).firstElementChild;
    const hadFocus = card.contains(document.activeElement);
    card.replaceWith(drawn);
    if (hadFocus) drawn.focus();
    card = drawn;
    if (reply.problem) throw Error(reply.problem);
    if (!grid.querySelector(".unsaved")) warn("");
    const isDone = card.isConnected && !grid.querySelector("article:not(.checked), .saving, .unsaved");
    if (isDone && page < pages) turnTo(page + 1);
  } catch (error) {
    card.classList.remove("saving");
    card.classList.add("unsaved");
    card.querySelector("input").value = answer ?? "";
    warn(`Not saved: ${error.message}.`);
  }
}

const turnTo = (number) => open(number).catch((error) => warn(`The page cannot be shown: ${error.message}.`));

grid.addEventListener("keydown", (event) => {
  const card = event.target;
  if (card.matches("input") && event.key === "Escape") card.closest("article").focus();
  if (event.repeat && event.key === "Enter") event.preventDefault(); // a held key must not accept unseen answers
  const isShortcut = event.metaKey || event.ctrlKey !== event.altKey; // some keyboards type letters with both
  if (!card.matches("article") || isShortcut || event.defaultPrevented) return;
  const cards = [...grid.children], offers = card.querySelectorAll(".offers button");
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const offer = /^[1-9]$/.test(event.key) && offers[event.key - 1];
  if (step) cards[cards.indexOf(card) + step]?.focus();
  else if (event.key === "Enter") card.querySelector("form").requestSubmit();
  else if (event.key === "Delete" || event.key === "Backspace") card.querySelector(".undo")?.click();
  else if (offer) event.repeat || offer.click();
  else if (event.key.length === 1 || ["Dead", "Process"].includes(event.key)) return card.querySelector("input").focus();
  else return;
  event.preventDefault();
});

grid.addEventListener("submit", (event) => {
  event.preventDefault();
  decide(event.target.closest("article"), event.target.querySelector("input").value);
});

grid.addEventListener("click", ({ target }) => {
  const button = target.closest(".offers button, .undo");
  if (button) decide(button.closest("article"), button.matches(".undo") ? null : button.value);
});

$("#previous").onclick = () => turnTo(page - 1);
$("#next").onclick = () => turnTo(page + 1);
$("#page").onchange = () => turnTo($("#page").value);
$("#teach").onclick = () => {
  warn("");
  scrollTo(0, 0);
  request("teach", {}).catch((error) => warn(`The model cannot be taught: ${error.message}.`));
};
addEventListener("beforeunload", (event) => grid.querySelector(".unsaved") && event.preventDefault());

// Asking often is how the page learns of teaching, and how the server notices that a spreadsheet has saved.
async function watch() {
  try {
    const status = await request("status");
    if (!page) await open(new URLSearchParams(location.search).get("page") ?? status.first_unchecked_page);
  } catch (error) {
    notice = `Nothing can be saved: ${error.message}.`;
    warn(problem);
  }
  setTimeout(watch, 1500);
}
watch();
