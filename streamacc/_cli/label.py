"""`streamacc label`: answer an audit's requests on a page, or through a spreadsheet."""

import argparse
import logging
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from streamacc._cli.file_flags import encoding_name
from streamacc._cli.serving import port_number, stop_on_signals
from streamacc._config.config import Config
from streamacc._errors import ConfigError, InputError
from streamacc._files.requests import SheetRequests, export, replies_in
from streamacc._files.rows import AS_WRITTEN, ReadOptions
from streamacc._files.sheets import Sheet
from streamacc._kafka.audits import open_requests
from streamacc._kinds import KINDS
from streamacc._labels.audit.worklist import OPEN, Key, Reply, Requests, Task, Worklist
from streamacc._web.labelling import LabelApp
from streamacc._web.server import serving

log = logging.getLogger(__name__)

_HOST, _PORT = "127.0.0.1", 9465


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sheet", nargs="?", type=Path, metavar="SHEET", help="from `audit` (default: Kafka)")
    add("--domain", action="append", default=[], metavar="NAME", help="only this one; repeatable")
    add("--classes", metavar="A,B,C", help="of a sheet, in place of those that it names")
    add("--kind", choices=KINDS, help="of a sheet, in place of the one that it names")
    whose = "of the --import file, or else of the sheet (default: utf-8)"
    add("--encoding", default="utf-8", type=encoding_name, metavar="NAME", help=whose)
    either = parser.add_mutually_exclusive_group().add_argument
    either("--port", type=port_number, default=_PORT, metavar="N", help=f"of the page ({_PORT})")
    either("--export", type=Path, metavar="FILE", help="write the open requests as CSV, and exit")
    either("--import", type=Path, dest="answers", metavar="FILE", help="take such a file's labels")


def main(args: argparse.Namespace, config: Config) -> int:
    if keys := {key: value for key in ("classes", "kind") if (value := getattr(args, key))}:
        config = config.overridden(keys)
    options = ReadOptions(encoding=args.encoding)
    sheet = args.sheet and SheetRequests(
        args.sheet, config, AS_WRITTEN if args.answers else options
    )
    opened: AbstractContextManager[Requests] = (
        nullcontext(sheet) if sheet else open_requests(config)
    )
    with opened as requests:
        worklist = Worklist(requests, args.domain)
        if args.sheet and args.export and args.sheet.resolve() == args.export.resolve():
            raise ConfigError("--export: that is the sheet itself; choose another name")
        if args.answers:
            _import(Sheet.read(args.answers, config, options), requests)
        elif args.export:
            _export(args.export, worklist, requests, config)
        else:
            _serve(worklist, args.sheet or config.kafka.audit_requests_topic, args.port)
    return 0


def _serve(worklist: Worklist, source: Path | str, port: int) -> None:
    stop = stop_on_signals()
    with serving(LabelApp(worklist, source), _HOST, port, "choose another with --port") as port:
        waiting = f"{worklist.progress()['open']:,}"
        log.info("%s requests are open; label them at http://%s:%d/", waiting, _HOST, port)
        while not stop.is_set():
            time.sleep(0.1)


def _export(path: Path, worklist: Worklist, requests: Requests, config: Config) -> None:
    if path.is_file() and path.stat().st_size:
        tasks = requests.tasks()
        try:
            replies, _ = replies_in(Sheet.read(path, config), tasks)
        except InputError:
            raise ConfigError(
                f"--export: {path} cannot be read, and may hold answers; choose another name"
            ) from None
        if _new(replies, tasks):
            raise ConfigError(
                f"--export: {path} holds answers; --import it, or choose another name"
            )
    waiting = {key: task for key, task in worklist.tasks().items() if task.reply == OPEN}
    export(path, waiting)
    log.info("wrote %s open requests to %s; fill in its label column", f"{len(waiting):,}", path)


def _import(sheet: Sheet, requests: Requests) -> None:
    with requests.editing() as tasks:
        replies, strays = replies_in(sheet, tasks)
        if not replies and not strays:
            raise InputError(f"{sheet.name} has no labels; fill in some of its label column")
        requests.record(new := _new(replies, tasks))
    log.info("took %s answers; %s were known", f"{len(new):,}", f"{len(replies) - len(new):,}")
    if strays:
        domain, example_id = sheet.key(strays[0])
        problem = (
            f'"{domain}" has no request for the id "{example_id}": it has expired, or a '
            f"spreadsheet rewrote the id. {len(strays):,} such answers were left out"
        )
        raise sheet.error(strays[0], problem)


def _new(replies: dict[Key, Reply], tasks: Mapping[Key, Task]) -> dict[Key, Reply]:
    return {key: reply for key, reply in replies.items() if tasks[key].changed_by(reply)}
