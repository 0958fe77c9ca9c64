"""Serves the review page on loopback, under a secret address that other web pages and other users cannot know."""

import json
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Semaphore
from typing import Any

import msgspec

from hf_vqa.demo.review.journal import Cells
from hf_vqa.demo.review.progress import Card, Review
from hf_vqa.demo.review.teaching import Teacher
from hf_vqa.errors import InputError
from hf_vqa.report.evidence import answer_marks, reduced_photo, templates

PHOTO_SIDES = {"thumbnail": 480, "photo": 2000}
_POLICY = "default-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'"
Content = tuple[str, bytes]  # with its media type first


class _Decision(msgspec.Struct):
    key: str
    seen: Cells
    answer: str | None


class ReviewServer(ThreadingHTTPServer):
    """The page of one review. Port 0 is any free one.

    Example: `ReviewServer(Review(Path("sheet.csv"))).serve_forever()`, and open its `address`.
    """

    request_queue_size = 64  # a page asks for its thumbnails together

    def __init__(self, review: Review, start: str | None = None, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.review, self.teacher, self.secret = review, Teacher(review, start), secrets.token_urlsafe(16)
        self.address = f"http://127.0.0.1:{self.server_port}/{self.secret}/"
        self._decoders = Semaphore(2)  # a large photo takes much memory

    def respond(self, method: str, path: list[str], body: bytes) -> Content | None:
        match method, *path:
            case "GET", "":
                page = templates.get_template("review.html").render(sheet=self.review.path.name)
                return "text/html; charset=utf-8", page.encode()
            case "GET", "review.js":
                return "text/javascript; charset=utf-8", templates.get_template("review.js").render().encode()
            case "GET", size, key if size in PHOTO_SIDES:
                with self._decoders:
                    picture, _ = reduced_photo(self.review.photo(key), PHOTO_SIDES[size])
                picture.save(buffer := BytesIO(), "JPEG", quality=85)
                return "image/jpeg", buffer.getvalue()
            case "GET", "status":
                return self._status()
            case "GET", "page", number if number.isdecimal():
                self.review.refresh()
                return self._status(html=self._html(self.review.cards(int(number))))
            case "POST", "decide":
                return self._decide(msgspec.json.decode(body, type=_Decision))
            case "POST", "teach":
                self.teacher.teach()
                return self._status()
        return None

    def _decide(self, decision: _Decision) -> Content:
        problem = ""
        try:
            self.review.decide(decision.key, decision.seen, decision.answer)
        except InputError as error:
            problem = str(error)
        return self._status(html=self._html([self.review.card(decision.key)]), problem=problem)

    def _status(self, **more: Any) -> Content:
        self.review.refresh()
        return _json(self.review.summary() | {"teaching": self.teacher.status} | more)

    def _html(self, cards: list[Card]) -> str:
        draw = templates.get_template("review_card.html").render
        return "".join(draw(card=card, marks=answer_marks(card.answer), fault=self._fault(card)) for card in cards)

    def _fault(self, card: Card) -> str:
        try:
            self.review.photo(card.key)
        except InputError as error:
            return str(error)
        return ""


def _json(value: Any) -> Content:
    return "application/json", json.dumps(value).encode()


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer

    def do_GET(self) -> None:
        secret, *path = self.path.partition("?")[0].removeprefix("/").split("/")
        status, content = HTTPStatus.OK, None
        if secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            try:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                content = self.server.respond(self.command, path, body)
            except (ValueError, OSError, msgspec.DecodeError) as error:
                status, content = HTTPStatus.BAD_REQUEST, _json({"problem": str(error)})
        if content is None:
            status, content = HTTPStatus.NOT_FOUND, _json({"problem": "open the address that the command printed"})
        with suppress(ConnectionError):  # the page has moved on
            self._send(status, *content)

    do_POST = do_GET

    def _send(self, status: HTTPStatus, media_type: str, content: bytes) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": media_type,
            "Content-Length": str(len(content)),
            "Cache-Control": "private, max-age=600" if media_type == "image/jpeg" else "no-store",
            "Content-Security-Policy": _POLICY,
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        """The terminal is kept for the progress of teaching."""
