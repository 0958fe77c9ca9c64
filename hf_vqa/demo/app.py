"""The page, and how it is served. What happens in the browser is in `demo.js`, whose functions are `vqa.*`."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gradio as gr

from hf_vqa.demo.answering import AUTOMATIC, CONCEPT_COLUMNS, FACT_COLUMNS, Answerer, Edits, checked_facts
from hf_vqa.demo.api import QUEUED, add_api, friendly, sentence
from hf_vqa.demo.suggestions import examples, follow_ups
from hf_vqa.errors import InputError
from hf_vqa.limits import MAX_DEMO_QUEUE, MAX_PIXELS, MAX_QUESTION_CHARACTERS, MAX_UPLOAD_BYTES
from hf_vqa.models.base import Answer
from hf_vqa.report.evidence import answer_marks, picture_uri, reduced_photo, templates

HOUR = 3600
INTRODUCTION = "## hf_vqa: ask about a photo, and see the evidence"
DAG = "**DAG** answers from what it sees. It picks a group of concepts, such as colors, and then one concept in it."
KMNET = "**KM-net** answers questions that need knowledge. It goes step by step from things in the photo to facts."
UNSEEN: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}


def build_app(answerer: Answerer) -> gr.Blocks:
    names = list(answerer.pipelines)
    has_dag = any(vqa.model.config.model_type == "dag" for vqa in answerer.pipelines.values())
    shown = examples(can_see=len(answerer.with_knowledge) < len(names), has_facts=bool(answerer.with_knowledge))
    for name in names:  # loads the backbones now, so that the first visitor does not wait for them
        answerer(shown[0][0], shown[0][1], name, [], [])

    with gr.Blocks(title="hf_vqa", analytics_enabled=False, delete_cache=(HOUR // 6, HOUR)) as app:
        gr.Markdown("\n".join([INTRODUCTION, *[DAG] * has_dag, *[KMNET] * bool(answerer.with_knowledge)]))
        with gr.Row(elem_id="examples"):
            starts = [gr.Button(text, icon=path, size="sm", min_width=140) for path, text in shown]
        with gr.Row():
            with gr.Column(min_width=280):
                # With no image_mode Gradio passes the file on as it came, and it is read as `hf-vqa ask` reads it.
                photo = gr.Image(
                    label="Photo", type="filepath", image_mode=None, sources=["upload"], height=300, buttons=[]
                )
                question = gr.Textbox(label="Question", max_length=MAX_QUESTION_CHARACTERS, elem_id="question")
                choices = gr.Textbox(label="Choices", placeholder="Optional, as in: indoors, outdoors")
                model = gr.Radio([AUTOMATIC, *names], value=AUTOMATIC, label="Model", visible=len(names) > 1)
                ask = gr.Button("Ask", variant="primary", elem_id="ask")
            with gr.Column(min_width=280):
                result = gr.HTML(
                    _pieces().result(), js_on_load="vqa.offerFollowUps(element, trigger)", elem_id="result"
                )
        with gr.Row():
            with gr.Column(min_width=280, visible=bool(answerer.with_knowledge)):
                hints = zip(FACT_COLUMNS, ("spoon", "UsedFor", "music"), strict=True)
                cells = [gr.Textbox(label=name, placeholder=hint, min_width=80, render=False) for name, hint in hints]
                facts = _editor("fact", "KM-net uses it at once.", cells, checked_facts)
            with gr.Column(min_width=280, visible=bool(answerer.groups)):
                # Unless any text is allowed, Gradio silently swaps a mistyped group for the one before it.
                group = gr.Dropdown(
                    answerer.groups, value=None, label=CONCEPT_COLUMNS[0], allow_custom_value=True, render=False
                )
                cells = [group, gr.Textbox(label=CONCEPT_COLUMNS[1], placeholder="a new answer", render=False)]
                concepts = _editor("concept", "DAG can answer with it at once.", cells, answerer.checked_concepts)

        form = [photo, question, choices, model, facts, concepts]
        ticket, reply = gr.JSON(visible=False), gr.JSON(visible=False)
        asked = gr.on(
            [ask.click, question.submit, choices.submit],
            partial(_reply, answerer),
            [ticket, *form],
            reply,
            js="(_, ...form) => vqa.ask(form)",
            trigger_mode="multiple",
            **QUEUED | UNSEEN,
        )
        asked.success(None, reply, js="reply => vqa.show(reply)", **UNSEEN)
        asked.failure(None, js="() => vqa.explainFailure()", **UNSEEN)
        filled = [
            button.click([*example, "", AUTOMATIC].copy, None, form[:4], **UNSEEN).success
            for button, example in zip(starts, shown, strict=True)
        ]
        filled += [
            result.select(None, None, [question, choices], js="() => [vqa.followUp, '']", **UNSEEN).then,
            app.load(None, form, form, js=f"(...form) => vqa.restore(form, {json.dumps(names)})", **UNSEEN).then,
        ]
        for listen in (*filled, model.input, facts.change, concepts.change):
            listen(None, [photo, question], js="(...parts) => vqa.askIfGiven(parts)", **UNSEEN)
        gr.on([part.change for part in form], None, form, js="(...form) => vqa.changed(form)", **UNSEEN)
        # Gradio opens an upload before any function here sees it, and has no words for one that it cannot open.
        photo.upload(lambda _: None, photo, **UNSEEN).failure(_reject_upload, None, photo, **UNSEEN)
        add_api(answerer)
    return app.queue(max_size=MAX_DEMO_QUEUE)


def launch(app: gr.Blocks, **options: Any) -> Any:
    """`options` are Gradio's. It serves on loopback unless GRADIO_SERVER_NAME says otherwise, as in a Space."""
    return app.launch(
        theme=gr.themes.Default(
            primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
        ),
        css="\n".join(templates.get_template(name).render() for name in ("evidence.css", "demo.css")),
        head=f"<script>{templates.get_template('demo.js').render()}</script>",
        allowed_paths=[photo for photo, _ in examples(can_see=True, has_facts=True)],
        max_file_size=MAX_UPLOAD_BYTES,
        footer_links=["api"],
        run_history=False,
        ssr_mode=False,
        share=False,
        **options,
    )


def _pieces() -> Any:
    return templates.get_template("demo.html").module


def _reply(answerer: Answerer, ticket: Any, photo: str, question: str, choices: str, *options: Any) -> Any:
    """The answer as HTML, with the ticket by which the page tells it from an earlier question's."""

    def best_answers(questions: list[str]) -> list[Answer]:
        return [answers[0] for _, answers in answerer.batch([photo], questions, *options)]

    try:
        listed = [choice.strip() for choice in (choices or "").split(",") if choice.strip()]
        name, answers = answerer(photo, question, *options, choices=listed)
        picture, size = reduced_photo(photo, 900)
        suggested = follow_ups(question, answers[0], best_answers)
    except InputError as error:
        return {"ticket": ticket, "problem": sentence(error)}
    page = _pieces().reply(question, answers, name, picture_uri(picture), answer_marks(answers[0], size), suggested)
    return {"ticket": ticket, "html": str(page)}


def _editor(what: str, effect: str, cells: Sequence[Any], checked: Callable[[Any], Edits]) -> gr.HTML:
    """A form that adds rows to a list, which lives in the visitor's browser."""
    gr.Markdown(f"### Add a {what}\n{effect} No other visitor gets it.")
    with gr.Row():
        for cell in cells:
            cell.render()
    with gr.Row():
        add, clear = (gr.Button(text, size="md", min_width=120) for text in (f"Add {what}", f"Clear {what}s"))
    script = "vqa.listRows(element, props, watch)"
    rows = gr.HTML([], html_template="<ul></ul>", js_on_load=script, elem_id=f"{what}s", elem_classes="vqa-rows")

    def added(earlier: list[list[str]], *row: str) -> list[list[str]]:
        with friendly():
            if not all(cell and cell.strip() for cell in row):
                raise InputError(f"a {what} needs each of {', '.join(cell.label for cell in cells).lower()}")
            return [list(row) for row in dict.fromkeys(checked([*earlier, list(row)]))]

    gr.on([add.click, cells[-1].submit], added, [rows, *cells], rows, **UNSEEN)
    clear.click(lambda: [], None, rows, **UNSEEN)
    return rows


def _reject_upload() -> None:
    gr.Warning(f"That file cannot be read as a photo. Try a JPEG or PNG of at most {MAX_PIXELS // 10**6} megapixels.")
