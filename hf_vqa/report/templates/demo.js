// The demo's part in the browser. A `form` is [photo, question, choices, model, facts, concepts].
window.vqa = {
  asked: null, // the newest question, until its photo is replaced
  tickets: 0,
  followUp: "",
  form: null,

  ask(form) {
    document.querySelector("#result").scrollIntoView({ block: "nearest" });
    this.changed(form);
    this.asked = { ticket: ++this.tickets, photo: form[0] };
    this.say("Looking…", "busy");
    return [{ number: this.tickets }, ...form];
  },

  askIfGiven(parts) {
    if (parts.every(Boolean)) document.querySelector("#ask").click();
  },

  show(reply) {
    if (!reply || reply.ticket.number !== this.asked?.ticket) return;
    const place = document.querySelector("#reply");
    place.innerHTML = reply.html ?? "";
    if (reply.problem) return this.say(reply.problem, "problem");
    this.say(`Answer: ${place.querySelector(".vqa-verdict").innerText}`, "answered");
  },

  async explainFailure() {
    const asked = this.asked;
    const found = await fetch(asked?.photo?.url, { method: "HEAD", cache: "no-store" }).catch(() => null);
    if (!asked || asked !== this.asked) return;
    if (!found || found.ok) this.say("The question could not be answered just now. Press Ask to try again.", "problem");
    else this.say("This photo has expired, since uploads are deleted after about an hour. Upload it again.", "problem");
  },

  // Screen readers announce whatever is put in the status line.
  say(text, state) {
    document.querySelector("#status").textContent = text;
    document.querySelector("#status").dataset.state = state;
  },

  changed(form) {
    if (this.asked && form[0]?.path !== this.asked.photo?.path) {
      this.asked = null;
      document.querySelector("#reply").replaceChildren();
      this.say("Press Ask when the photo and the question are ready.", "");
    }
    this.form = form;
  },

  // Once the connection is lost Gradio reports no changes, and when it returns Gradio reloads the page.
  restore(form, models) {
    const key = `hf_vqa ${models}`; // a form for other models may not suit these
    this.form = JSON.parse(sessionStorage.getItem(key)) ?? form;
    addEventListener("offline", () => this.say("The connection is lost. Your photo and your text are kept.", "problem"));
    addEventListener("online", () => this.say("The connection is back.", ""));
    addEventListener("pagehide", () => {
      const question = document.querySelector("#question :is(input, textarea)").value;
      sessionStorage.setItem(key, JSON.stringify(this.form.with(1, question)));
    });
    return this.form;
  },

  offerFollowUps(element, trigger) {
    element.addEventListener("click", ({ target }) => {
      if (!target.matches("#follow-ups button")) return;
      this.followUp = target.textContent;
      trigger("select");
    });
  },

  // Rows are written as text here, since Gradio would run `${...}` in a template's values.
  listRows(element, props, watch) {
    const draw = () => element.querySelector("ul").replaceChildren(...(props.value || []).map((row, at) => {
      const [item, remove] = ["li", "button"].map((tag) => document.createElement(tag));
      Object.assign(remove, { textContent: "Remove", ariaLabel: `Remove ${row.join(" ")}` });
      remove.onclick = () => {
        props.value = props.value.filter((_, other) => other !== at);
        draw();
      };
      item.append(row.join(" · "), remove);
      return item;
    }));
    watch("value", draw);
    draw();
  },
};

// Tab would move to a dropdown's scrolling list just as it closes, and the focus would be lost.
addEventListener("keydown", ({ key }) => {
  if (key === "Tab") for (const list of document.querySelectorAll(".options, .option-list")) list.tabIndex = -1;
}, true);
