"""The app's endpoints for programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

import gradio as gr

from hf_vqa.demo.answering import AUTOMATIC, Answerer
from hf_vqa.errors import InputError

# One request is answered at a time: the models share their cores, and their tokenizers are not for two threads.
QUEUED: dict[str, Any] = {"concurrency_id": "models", "concurrency_limit": 1}


def add_api(answerer: Answerer) -> None:
    """Gradio names an endpoint's arguments after its function's."""

    def answer(
        photo: str, question: str, model: str, facts: Any, concepts: Any, choices: Any, force_answer: bool
    ) -> list[dict[str, Any]]:
        """The answers, best first. facts: [[subject, relation, object], ...]. concepts: [[group, concept], ...]."""
        return answer_batch([photo] if photo else [], [question], model, facts, concepts, choices, force_answer)[0]

    def answer_batch(
        photos: list[str], questions: Any, model: str, facts: Any, concepts: Any, choices: Any, force_answer: bool
    ) -> list[list[dict[str, Any]]]:
        """Each question's answers. Give as many photos as questions, or one of either."""
        with friendly():
            answered = answerer.batch(
                photos, questions, model, facts, concepts, choices=choices, force_answer=force_answer
            )
        return [answers for _, answers in answered]

    with gr.Column(visible=False):
        model = gr.Radio([AUTOMATIC, *answerer.pipelines], value=AUTOMATIC)
        options = [model, gr.JSON([]), gr.JSON([]), gr.JSON([]), gr.Checkbox(False)]
        for function, inputs in (
            (answer, [gr.File(), gr.Textbox()]),
            (answer_batch, [gr.File(file_count="multiple"), gr.JSON()]),
        ):
            gr.Button().click(function, [*inputs, *options], gr.JSON(), api_name=function.__name__, **QUEUED)


def sentence(error: InputError) -> str:
    message = str(error).removesuffix(".")
    return f"{message[0].upper()}{message[1:]}."


@contextmanager
def friendly() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = escape(sentence(error), quote=False)  # Gradio shows it as HTML
        raise gr.Error(message, title="Please check", print_exception=False) from None
