"""A domain's running audit: it draws requests from each pane, takes answers, and reports."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._labels.audit import blocks, design
from streamacc._labels.audit.aim import Aim
from streamacc._labels.audit.candidates import Candidates
from streamacc._labels.audit.request_log import RequestLog
from streamacc._labels.audited import Report, weigh
from streamacc._labels.comparing.plan import Comparison, champion_of, versions_of
from streamacc._labels.comparing.traffic import Totals, Traffic, sampled
from streamacc._labels.reading import reading_of
from streamacc._labels.rows import Rows, tickets_of
from streamacc._labels.sample import ENDLESS, GROUPS, TOTALS, DrawnLabels, LabelSample, totals_of
from streamacc._labels.vetting import traffic
from streamacc._labels.vetting.blanks import left_blank
from streamacc._labels.vetting.claims import PROOF
from streamacc._methods.posterior import Labeller, vote_shares
from streamacc._results import SCHEMA, Audit, Notice
from streamacc._summaries.cells import Cells, Floats, Ints, has_output, labels_of
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import EMPTY, Table
from streamacc._wire.entries import Entries, Store
from streamacc._wire.monitors import SKIPPED, UNANSWERED, Pace, Sample
from streamacc._wire.published import AuditRequest


class RunningAudit:
    def __init__(
        self, settings: DomainSettings, seed: int, domain: str = "", reading: str = ""
    ) -> None:
        self.classifiers: tuple[str, ...] = ()  # those of the window, if it has any
        self._name, self._domain, self._settings = domain, settings, settings.audit
        self._kind, self._classes = KINDS[settings.kind], len(settings.class_names)
        self._seed = seed % 2**64
        self._pace = Entries("pace", Pace)
        self._log = RequestLog(settings, reading or reading_of(settings))
        self._store = Store(self._pace, self._log.periods, self._log.pages)
        self._labels: DrawnLabels | None = None
        self._window, self._refusal = EMPTY, tuple[Notice, ...]()
        self._report: Report | None = None
        self._reported: tuple[Comparison | None, LabelSample | None] = None, None

    @property
    def drawn_until(self) -> float:
        """The end of the last pane that was drawn from; minus infinity before the first."""
        return self._pace.held[0].drawn_until if self._pace.held else -math.inf

    def draw(
        self,
        start: float,
        end: float,
        samples: Sequence[Sample],
        labeller: Labeller | None,
        segments: Mapping[SegmentKey, Table],
        now: float,
        aim: Aim | None = None,
    ) -> list[AuditRequest]:
        """The requests of a finished pane. One that was drawn from before has none."""
        self._expire(now)
        named = sum(sum(sample.totals) for sample in samples)
        unnamed = sum(sample.without_ids for sample in samples)
        stale = end <= max(self.drawn_until, now - self._settings.span)
        if stale or not named + unnamed:
            return []
        share = unnamed / (named + unnamed)
        pace = self._pace.held.get(0) or Pace(start, without_ids=share)
        pace.without_ids = (pace.without_ids + share) / 2
        most = min(sum(len(sample.ids) for sample in samples), self._settings.max_labels // 2)
        allowance = design.allow(pace, end, end - start, self._settings.budget, most)
        self._pace.put(0, pace)
        if not named:
            return []

        pane = Candidates.of(samples, self._kind, (start + end) / 2)
        rows, names = pane.rows, pane.rows.classifiers
        labels, posterior = self._believed(rows, labeller)
        period = self._log.period_for(start, end, names, random=False)
        versions = versions_of(self._domain.champion, names)
        totals, *each = totals_of(labels, posterior, pane.counts, pane.strata, [None, *versions])
        versus = {names[column]: own for column, own in zip(versions, each, strict=True)}
        self._log.count(period, names, totals, versus)
        arms = [key for key in segments if key.value and key.field in self._domain.compare]
        if versions or arms:
            traffic = sampled(self._domain, arms, rows, pane.counts)
            blocks.add(self._log.periods.held[period], traffic, float(rows.times.max()))

        requests = []
        incumbent = last.champion if (last := self._reported[0]) else None
        champion = champion_of(self._domain.champion, names, pane.counts @ (labels >= 0), incumbent)
        if aim:
            uncertainty = aim.uncertainty(names, rows.cells)
        else:
            uncertainty = self._kind.uncertainty(names, rows.cells, pane.counts, posterior)
        spread = design.spread(rows.segments, len(rows), segments, self._domain.baselines)
        interest = design.interest(uncertainty, labels, pane.counts, champion, bool(aim)) * spread
        ranks = design.ranks(labels, interest, spread)
        chosen, probabilities = self._choose(interest, pane.counts, ranks, pace, allowance)
        ids = [pane.ids[i] for i in chosen.tolist()]
        items = self._log.items(period, ids, rows[chosen], probabilities, posterior[chosen])
        for i, item in zip(chosen.tolist(), items, strict=True):
            if not self._log.is_open(item.id, rows.times[i]):
                self._log.write(period, item, now)
                written = self._kind.written(self._domain, names, rows.cells[i])
                shown = dict(zip(names, written, strict=True)), pane.contexts[i] or None
                requests.append(AuditRequest(SCHEMA, self._name, item.id, item.probability, *shown))
        # Weighing is the dear part, so the totals of a pane with no request wait for the next one.
        if requests or not self._settings.budget:
            self._report = None
        self._expire(now)
        return requests

    def answer(
        self,
        id: str,  # noqa: A002 - the field's name in an answer record
        label: int,
        now: float,
        outputs: tuple[Sequence[str], Sequence[int]] | None = None,
        tags: dict[str, int] | None = None,
        time: float | None = None,
        number: float | None = None,
    ) -> str:
        """Take a label, SKIPPED or UNANSWERED, and say what came of it. The latest wins."""
        if self._classes and not SKIPPED <= label < self._classes:
            raise ValueError(f"label {label} is not a class number below {self._classes}")
        self._expire(now)
        time = time or now
        if outputs and self._settings.random_labels and time > now - self._settings.span:
            names, cells = tuple(outputs[0]), np.array([outputs[1]], self._kind.cell)
            segments = {field: np.array([tag], "u4") for field, tag in (tags or {}).items()}
            row = Rows(names, tickets_of([id]), np.array([time]), cells, segments)
            if has_output(cells).any():
                self._log.offer(id, row)
        outcome = self._log.label(id, label, time, number) if id in self._log else "unknown"
        if outcome not in ("unknown", "duplicate"):
            self._labels = self._report = None
        return outcome

    def see(self, window: Table, start: float, now: float) -> None:
        """Random labels are vetted against the traffic, of which each window is stored once."""
        if not self._settings.random_labels or not len(window):
            return
        self._expire(now)
        if is_new := all(period.mixed_until <= start for period in self._log.traffic):
            self._log.add_traffic(traffic.mix_by_name(window, self._classes), now)
        if is_new or window.examples.bit_length() != self._window.examples.bit_length():
            self._labels = None
        self._window = window

    def labels(self, now: float) -> DrawnLabels:
        """The same object for as long as the labels are the same."""
        self._expire(now)
        # The blocks of free answers are numbered by all who answered, so those keep every column.
        wanted = self.classifiers if self._classes else ()
        names = tuple(name for name in self._log.classifiers if not wanted or name in wanted)
        if self._labels is None or self._labels.classifiers != names:
            labels, doubts = self._log.labels(names)
            parts = [period.mix for period in self._log.traffic]
            kept, refusal = traffic.usable(labels, parts, self._window, self._domain)
            asked = labels.probability > 0
            sides = labels[asked], partial(self._blanks, labels)
            if blank := left_blank(self._domain.class_names, *sides, PROOF, shuffled=False):
                kept, refusal = kept & ~asked, (*refusal, blank)
            self._refusal = *doubts, *refusal
            self._labels, self._report = labels if kept.all() else labels[kept], None
        return self._labels

    def losses(self) -> set[str]:
        """What these settings cost the labels that were restored."""
        latest = max((period.end for period in self._log.periods.held.values()), default=0)
        before = self._log.answered()[0].total()
        self._expire(latest)
        outdated = self._log.outdated()
        if before and (outdated is None or not self._settings.enabled):
            return {"audit labels"}
        older = {"older audit labels"} if self._log.answered()[0].total() < before else set()
        return older | {f"audit labels of {name}" for name in outdated or ()}

    def report(
        self, now: float, comparison: Comparison | None = None, late: LabelSample | None = None
    ) -> Report:
        """What the answers say, together with the domain's late labels."""
        labels = self.labels(now)
        if self._report is None or self._reported != (comparison, late):
            samples = [self._sample(labels, comparison), *([late] if late else [])]
            self._report, self._reported = (
                weigh(samples, self._domain, comparison),
                (comparison, late),
            )
        pace = self._pace.held.get(0) if self._settings.budget else None
        without_ids = pace.without_ids if pace else 0
        return replace(self._report, without_ids=without_ids, warnings=self._refusal)

    def changes(self) -> dict[str, bytes | None]:
        """The entries to store since the last call; None deletes one."""
        return self._store.changes()

    def restore(self, key: str, value: bytes) -> None:
        self._store.restore(key, value)
        self._log.note_restored()
        self._labels = self._report = None

    def idle(self, now: float) -> bool:
        """Whether everything has expired, and `changes` has handed over the deletions."""
        self._expire(now)
        return self._store.gone

    def _blanks(self, labels: DrawnLabels) -> Cells:
        """A period with no answer may be a backlog, whose traffic was of another mix."""
        answered, blanks = self._log.answered()[0], [labels.cells[:0]]
        for number, period in self._log.periods.in_order():
            if 0 < answered[number] < period.items and not period.random:
                requests = self._log.requests(number, labels.classifiers)
                blanks.append(requests.cells[requests.truth == UNANSWERED])
        return np.concatenate(blanks)

    def _believed(self, rows: Rows, labeller: Labeller | None) -> tuple[Ints, Floats]:
        """The candidates' classes or blocks, and the chance that each of those is the right one."""
        patterns = self._kind.patterns(rows.classifiers, rows.cells)
        labels = labels_of(patterns)
        width = self._classes or int(labels.max()) + 1
        if labeller is None or not self._kind.right_or_wrong:
            return labels, vote_shares(labels, width)
        found = labeller.posterior(rows.classifiers, patterns)[:, :width]
        return labels, np.concatenate([found, np.zeros((len(found), width - len(found.T)))], axis=1)

    def _choose(
        self, interest: Floats, counts: Floats, ranks: Ints, pace: Pace, allowance: float
    ) -> tuple[Ints, Floats]:
        """Draw candidates. A probability covers being kept, the rounding, and the draw itself."""
        (moment,) = struct.unpack("<Q", struct.pack("<d", pace.drawn_until))
        rng = np.random.default_rng([self._seed, moment])
        number = design.rounded(pace, allowance, rng.random())
        if not number:
            return np.empty(0, np.int64), np.empty(0)
        fewer, extra = divmod(allowance, 1)
        budgets = np.array([[fewer], [fewer + 1]])
        low, high = design.chances(interest * counts, np.ones(len(counts)), budgets)
        chosen = design.draw(high if number > fewer else low, ranks, np.arange(len(ranks)), rng)
        return chosen, ((low + extra * (high - low)) / counts)[chosen]

    def _expire(self, now: float) -> None:
        if self._log.expire(now):
            self._labels = self._report = None
        if self._pace.held and self.drawn_until <= now - self._settings.span:
            self._pace.drop(0)

    def _sample(self, labels: DrawnLabels, comparison: Comparison | None) -> LabelSample:
        """A period counts by the share of its requests that were answered, since labels lag."""
        periods, (answered, skipped) = self._log.periods.in_order(), self._log.answered()
        asked = sum(period.items for _, period in periods if not period.random)
        unanswered = sum(period.items - answered[number] for number, period in periods)
        usual = max(0, 1 - unanswered / asked) if asked else 1.0
        shares = [answered[n] / period.items if period.items else usual for n, period in periods]

        def totals(champion: str | None) -> Floats:
            each = [self._log.totals(n, labels.classifiers, champion) for n, _ in periods]
            stacked = np.reshape(each, (len(periods), len(labels.classifiers), GROUPS, TOTALS))
            weights = np.power.outer(np.array(shares), [1, 1, 2, 2])
            summed: Floats = np.einsum("pcgt,pt->cgt", stacked, weights)
            return summed

        start = end = None
        if answered.total():
            covered = [p for n, p in periods if answered[n] or not (p.items or p.random)]
            start = datetime.fromtimestamp(min(period.start for period in covered), UTC)
            end = datetime.fromtimestamp(max(period.end for period in covered), UTC)
        confidence = self._settings.confidence
        audit = Audit(answered.total(), unanswered - skipped, confidence, start, end, skipped)
        versus = None
        if comparison and comparison.champion in labels.classifiers:
            versus = totals(comparison.champion)
        traffic = None
        if comparison and comparison.needs_traffic and len(labels):
            traffic = self._traffic(labels, comparison, shares)
        return LabelSample(labels, audit, unanswered, totals(None), versus, traffic)

    def _traffic(self, labels: DrawnLabels, comparison: Comparison, shares: list[float]) -> Traffic:
        """Where it was not counted for these comparisons, the labels must stand for it."""
        found, arms = list[tuple[float, Totals]](), comparison.arms
        for (number, period), share in zip(self._log.periods.in_order(), shares, strict=True):
            if self._log.counted_alike(period):
                found += blocks.read(period, share)
            elif not period.random and len(asked := self._log.requests(number, labels.classifiers)):
                totals = sampled(self._domain, arms, asked, share / asked.probability)
                found.append((asked.time.max(), totals))
        if not found:
            return Traffic.of_sample(comparison, labels, np.full(len(labels), 1 / ENDLESS))
        return Traffic.of(found)
