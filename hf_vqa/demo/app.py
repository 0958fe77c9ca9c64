"""The page, and how it is served."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

import gradio as gr

from hf_vqa.demo.answering import AUTOMATIC, CONCEPT_COLUMNS, FACT_COLUMNS, Answerer, edits
from hf_vqa.demo.suggestions import FOLLOW_UPS, examples, follow_ups
from hf_vqa.errors import InputError
from hf_vqa.limits import MAX_DEMO_QUEUE, MAX_PIXELS, MAX_QUESTION_CHARACTERS, MAX_UPLOAD_BYTES
from hf_vqa.report.evidence import answer_marks, picture_uri, reduced_photo, templates

HOUR = 3600
INTRODUCTION = "## hf_vqa: ask about a photo, and see the evidence"
NO_ANSWER_YET = '<p class="vqa-quiet">The answer appears here, with the region that it comes from.</p>'
# One question is answered at a time: the models share their cores, and their tokenizers are not for two threads.
QUEUED: dict[str, Any] = {"concurrency_id": "models", "concurrency_limit": 1}
UNSEEN: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}


def build_app(answerer: Answerer) -> gr.Blocks:
    names = list(answerer.pipelines)
    can_see = len(answerer.with_knowledge) < len(names)
    choices = [AUTOMATIC, *names]
    shown = examples(can_see, has_facts=bool(answerer.with_knowledge))
    for name in names:  # loads the backbones now, so that the first visitor does not wait for them
        answerer(shown[0][0], shown[0][1], name, [], [])

    def show(photo: str, question: str, *options: Any) -> list[Any]:
        with _friendly():
            name, answers = answerer(photo, question, *options)
            picture, size = reduced_photo(photo, 900)
        panel = templates.get_template("evidence.html").module.answer_panel  # type: ignore[attr-defined]
        page = panel(question, answers, name, picture_uri(picture), answer_marks(answers[0], size))
        texts = [*follow_ups(question, answers[0], can_see), *[""] * FOLLOW_UPS][:FOLLOW_UPS]
        return [str(page), *(gr.Button(text, visible=bool(text)) for text in texts)]

    def show_if_asked(photo: str, question: str, *options: Any) -> Any:
        return show(photo, question, *options) if photo and question else gr.skip()

    with gr.Blocks(title="hf_vqa", analytics_enabled=False, delete_cache=(HOUR // 6, HOUR)) as app:
        gr.Markdown(INTRODUCTION)
        with gr.Row(elem_id="examples"):
            starts = [gr.Button(text, icon=path, size="sm", min_width=140) for path, text in shown]
        with gr.Row():
            with gr.Column(min_width=280):
                # With no image_mode Gradio passes the file on as it came, and it is read as `hf-vqa ask` reads it.
                photo = gr.Image(
                    label="Photo", type="filepath", image_mode=None, sources=["upload"], height=300, buttons=[]
                )
                question = gr.Textbox(label="Question", max_length=MAX_QUESTION_CHARACTERS)
                model = gr.Radio(choices, value=AUTOMATIC, label="Model", visible=len(names) > 1)
                ask = gr.Button("Ask", variant="primary")
            with gr.Column(min_width=280):
                result = gr.HTML(NO_ANSWER_YET, elem_id="result")
                with gr.Row(elem_id="follow-ups"):
                    buttons = [gr.Button(size="sm", visible=False, min_width=120) for _ in range(FOLLOW_UPS)]
        with gr.Row():
            with gr.Column(min_width=280, visible=bool(answerer.with_knowledge)):
                hints = zip(FACT_COLUMNS, ("spoon", "UsedFor", "music"), strict=True)
                cells = [gr.Textbox(label=name, placeholder=hint, min_width=80, render=False) for name, hint in hints]
                facts, facts_changed = _editor("fact", "KM-net uses it at once.", cells)
            with gr.Column(min_width=280, visible=bool(answerer.groups)):
                group = gr.Dropdown(answerer.groups, label=CONCEPT_COLUMNS[0], render=False)
                cells = [group, gr.Textbox(label=CONCEPT_COLUMNS[1], placeholder="a new answer", render=False)]
                concepts, concepts_changed = _editor("concept", "DAG can answer with it at once.", cells)

        asking = QUEUED | {"inputs": [photo, question, model, facts, concepts], "outputs": [result, *buttons]}
        asking |= {"api_visibility": "private", "show_progress_on": result, "scroll_to_output": True}
        gr.on([ask.click, question.submit], show, **asking)
        for button, example in zip(starts, shown, strict=True):
            button.click([*example, AUTOMATIC].copy, None, [photo, question, model], **UNSEEN).success(show, **asking)
        for button in buttons:
            button.click(lambda text: text, button, question, **UNSEEN).success(show, **asking)
        for listen in (model.input, *facts_changed, *concepts_changed):
            listen(show_if_asked, **asking)
        # Gradio opens an upload before any function here sees it, and has no words for one that it cannot open.
        uploaded = photo.upload(lambda _: NO_ANSWER_YET, photo, result, **UNSEEN)
        uploaded.failure(_reject_upload, None, [photo, result], **UNSEEN)
        _add_api(answerer, choices)
    return app.queue(max_size=MAX_DEMO_QUEUE)


def launch(app: gr.Blocks, **options: Any) -> Any:
    """`options` are Gradio's. It serves on loopback unless GRADIO_SERVER_NAME says otherwise, as in a Space."""
    return app.launch(
        theme=gr.themes.Default(
            primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
        ),
        css="\n".join(templates.get_template(name).render() for name in ("evidence.css", "demo.css")),
        allowed_paths=[photo for photo, _ in examples(can_see=True, has_facts=True)],
        max_file_size=MAX_UPLOAD_BYTES,
        footer_links=["api"],
        ssr_mode=False,
        share=False,
        **options,
    )


def _editor(what: str, effect: str, cells: Sequence[Any]) -> tuple[gr.Dataframe, list[Any]]:
    """A form that adds rows to a table, which lives in the visitor's browser. Also returns its change listeners."""
    columns = [cell.label for cell in cells]
    gr.Markdown(f"### Add a {what}\n{effect} No other visitor gets it.")
    with gr.Row():
        for cell in cells:
            cell.render()
    with gr.Row():
        add, clear = (gr.Button(text, size="md", min_width=120) for text in (f"Add {what}", f"Clear {what}s"))
    table = gr.Dataframe(headers=columns, type="array", interactive=True, buttons=[], elem_id=f"{what}s")

    def added(rows: list[list[str]], *row: str) -> list[list[str]]:
        with _friendly():
            if not all(cell and cell.strip() for cell in row):
                raise InputError(f"a {what} needs each of {', '.join(columns).lower()}")
            return [list(row) for row in dict.fromkeys(edits(f"{what}s", [*rows, list(row)], columns))]

    appended = gr.on([add.click, cells[-1].submit], added, [table, *cells], table, **UNSEEN)
    return table, [appended.success, clear.click(lambda: [], None, table, **UNSEEN).success]


def _add_api(answerer: Answerer, choices: list[str]) -> None:
    def answer(photo: str, question: str, model: str, facts: Any, concepts: Any) -> list[dict[str, Any]]:
        """The answers, best first. facts: [[subject, relation, object], ...]. concepts: [[group, concept]]."""
        with _friendly():
            return answerer(photo, question, model, facts, concepts)[1]

    with gr.Column(visible=False):
        inputs = [gr.File(), gr.Textbox(), gr.Radio(choices, value=AUTOMATIC), gr.JSON([]), gr.JSON([])]
        gr.Button().click(answer, inputs, gr.JSON(), api_name="answer", **QUEUED)


def _reject_upload() -> tuple[None, str]:
    gr.Warning(f"That file cannot be read as a photo. Try a JPEG or PNG of at most {MAX_PIXELS // 10**6} megapixels.")
    return None, NO_ANSWER_YET


@contextmanager
def _friendly() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = escape(str(error), quote=False)  # Gradio shows it as HTML
        raise gr.Error(f"{message[0].upper()}{message[1:]}.", title="Please check", print_exception=False) from None
