"""Serves the labelling page to this machine, and takes answers from that page alone."""

import shlex
import threading
import time
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec

from streamacc._errors import InputError, StreamaccError
from streamacc._labels.audit.worklist import OPEN, Change, Key, Reply, ReplyStatus, Worklist
from streamacc._views.page.question import Question
from streamacc._views.page.rendering import render
from streamacc._web.server import Response, guarded

_OUR_NAMES = ("localhost", "127.0.0.1", "::1")
_MOST_BYTES = 64 * 1024
_GONE = "That request has expired or been removed, so nothing was saved."


class _Turn(msgspec.Struct):
    """What a person did. The answer is the example to show them next."""

    person: str
    key: Key | None = None  # the example that is on their screen, or that they go back to
    status: ReplyStatus | None = None  # what becomes of it
    label: str = ""
    undo: Change | None = None
    reopen_skipped: bool = False


class _Next(msgspec.Struct):
    task: Question | None
    progress: Mapping[ReplyStatus, int]
    change: Change | None  # what the turn did, for the page to undo
    note: str


class LabelApp:
    def __init__(self, worklist: Worklist, source: Path | str) -> None:
        """The `source` is a sheet, or the name of a topic."""
        self._worklist = worklist
        self._lock = threading.Lock()
        sheet = shlex.quote(str(source)) if isinstance(source, Path) else None
        self._page = Response.html(render("label.html", source=source, sheet=sheet))
        self._page.headers = {"X-Frame-Options": "DENY"}  # or another site could steal clicks

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        return guarded(lambda: self._answer(environ))(environ, start_response)

    def _answer(self, environ: WSGIEnvironment) -> Response:
        host = environ.get("HTTP_HOST", "")
        # Another site can point a name of its own at this machine, and then counts as us.
        if urlsplit(f"//{host}").hostname not in _OUR_NAMES:
            return Response.plain("open this page as localhost", HTTPStatus.FORBIDDEN)
        match environ["REQUEST_METHOD"], environ["PATH_INFO"]:
            case "GET" | "HEAD", "/":
                return self._page
            case "POST", "/turn" if environ.get("HTTP_ORIGIN") != f"http://{host}":
                return Response.plain("only the labelling page may answer", HTTPStatus.FORBIDDEN)
            case "POST", "/turn":
                return self._posted(environ)
        return Response.plain("not found", HTTPStatus.NOT_FOUND)

    def _posted(self, environ: WSGIEnvironment) -> Response:
        length = environ.get("CONTENT_LENGTH", "")
        if not length.isdecimal() or int(length) > _MOST_BYTES:
            refusal = f"an answer is at most {_MOST_BYTES:,} bytes"
            return Response.plain(refusal, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            turn = msgspec.json.decode(environ["wsgi.input"].read(int(length)), type=_Turn)
            with self._lock:
                return Response(msgspec.json.encode(self._take(turn)), "application/json")
        except (msgspec.DecodeError, InputError) as error:
            return Response.plain(str(error), HTTPStatus.BAD_REQUEST)
        except StreamaccError as error:
            return Response.plain(str(error), HTTPStatus.SERVICE_UNAVAILABLE)

    def _take(self, turn: _Turn) -> _Next:
        worklist, change, note = self._worklist, None, ""
        if turn.reopen_skipped:
            worklist.reopen_skipped()
        elif turn.undo and (stands := worklist.undo(turn.undo)) != OPEN:
            note = "Someone else's answer to that example stands." if stands else _GONE
        elif turn.key and turn.status:
            change = worklist.reply(turn.key, Reply(turn.status, turn.label))
            note = "" if change else _GONE
        leased = worklist.lease(turn.person, time.monotonic(), turn.key)
        return _Next(leased and Question.of(*leased), worklist.progress(), change, note)
