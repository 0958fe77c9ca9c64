"""`hf-vqa demo`: the Gradio app on loopback or as a Space, and the review page."""

import argparse
import logging
import socket
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

from hf_vqa.cli.options import add_device_option, add_facts_option
from hf_vqa.errors import InputError
from hf_vqa.starters import STARTERS

logger = logging.getLogger(__name__)
LOOPBACK = "127.0.0.1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", action="append", metavar="M", help="a folder or a Hub id; may be repeated (default: both starters)"
    )
    add_facts_option(parser)
    parser.add_argument(
        "--host", default=LOOPBACK, metavar="ADDRESS", help="where to listen (default: this computer alone)"
    )
    parser.add_argument("--port", type=int, metavar="N", help="(default: a free one)")
    parser.add_argument(
        "--review", type=Path, metavar="SHEET", help="check and correct a sheet from `predict`, and teach the model"
    )
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="where the sheet's paths start (default: beside it)"
    )
    add_device_option(parser)
    parser.add_argument("--publish", metavar="USER/SPACE", help="upload the app as a private Space, and stop")
    parser.add_argument("--public", action="store_true", help="make a new Space public")


def run(options: argparse.Namespace) -> None:
    if options.public and not options.publish:
        raise InputError("--public needs --publish USER/SPACE")
    if options.port is not None and not 0 < options.port < 2**16:
        raise InputError("--port must be from 1 to 65535")
    if options.images and not options.review:
        raise InputError("--images needs --review SHEET")
    if options.review:
        _review(options)
    else:
        (_publish if options.publish else _serve)(options.model or [*STARTERS], options)


def _review(options: argparse.Namespace) -> None:
    if options.publish or options.host != LOOPBACK:
        raise InputError(
            "the review page changes your files, so it serves this computer alone: no --host or --publish"
        )
    if options.facts or len(options.model or ()) > 1:
        raise InputError("--review takes one --model, which is the model to teach, and no --facts")

    from hf_vqa.demo.review.progress import Review
    from hf_vqa.demo.review.server import ReviewServer
    from hf_vqa.models.loading import load_model

    review, start = Review(options.review, options.images), options.model and options.model[0]
    if start:
        load_model(start)  # a wrong name is found now, and not after the review
    with ReviewServer(review, start, options.port or 0) as server, suppress(KeyboardInterrupt):
        print(f"The review page is at {server.address} until you press Ctrl-C.", flush=True)
        server.serve_forever()


def _serve(models: list[str], options: argparse.Namespace) -> None:
    if not (find_spec("gradio") and find_spec("skimage")):
        raise InputError('the demo needs more packages. In the source folder, run: pip install ".[demo]"')

    host = options.host.strip("[]")
    if not _is_loopback(host):
        logger.warning("Anyone who can reach %s can use the demo, since it has no login.", host)

    from hf_vqa.demo.answering import Answerer
    from hf_vqa.demo.app import build_app, launch

    app = build_app(Answerer(models, options.facts))
    name = f"[{host}]" if ":" in host else host
    _, address, _ = launch(app, server_name=name, server_port=options.port, prevent_thread_lock=True, quiet=True)
    print(f"The demo is at {address} until you press Ctrl-C.", flush=True)
    app.block_thread()


def _is_loopback(host: str) -> bool:
    try:
        return all(ip_address(address[0]).is_loopback for *_, address in socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        raise InputError(f"--host {host!r} is not an address, such as {LOOPBACK} or 0.0.0.0") from None


def _publish(models: list[str], options: argparse.Namespace) -> None:
    from hf_vqa.hub import check_destination

    if options.facts:
        raise InputError("a Space takes no --facts. Save a model that knows them, and publish that with --model.")
    check_destination(options.publish, "space", private=not options.public)

    from hf_vqa.demo.answering import Answerer
    from hf_vqa.demo.space import publish_space

    Answerer(models)  # a model that the app would refuse is found here, and not in the Space's log
    print(f"Uploaded to {publish_space(options.publish, models, private=not options.public)}")
