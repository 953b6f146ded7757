"""What labels, baselines and histories store on the state topic, and samples on that of counts."""

import math
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from streamacc._results import Breach
from streamacc._summaries.segments import SegmentKey

StoredTags: TypeAlias = dict[str, bytes]  # by field: each row's tag, little-endian


class Sample(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A stratified sample of the examples that have an id. It is stored with the counts."""

    classifiers: tuple[str, ...]
    ids: list[str]
    cells: bytes  # ids × classifiers, as little-endian cells of 16 bits, or wide ones
    strata: bytes  # the stratum of each id
    totals: list[int]  # how many examples each stratum holds
    without_ids: int
    contexts: list[dict[str, str]] | None = None  # of each id, if the config names any field
    times: bytes = b""  # of each id's example, as doubles; 1.0.0 and 1.1.0 kept none
    segments: StoredTags | None = None
    steps: bytes = b""  # beside the cells, of 16 bits, if any has one; 1.0.0 and 1.1.0 kept none


VERSION = 1


class Entry(msgspec.Struct, kw_only=True):
    """One stored record. Its fields are a stored format: to change them, raise VERSION."""

    version: int = VERSION


# In place of a label.
UNANSWERED = -1
SKIPPED = -2  # the labeller could not tell


class Item(msgspec.Struct, array_like=True, gc=False):
    id: str
    probability: float  # 0 for a random label
    cells: bytes  # as in a Sample, for the classifiers that its period had so far
    posterior: bytes  # little-endian 32-bit floats, as the model stood at the request
    label: int = UNANSWERED
    time: float | None = None  # of the example; release 1.0.0 kept none
    skipped: bool = False
    segments: dict[str, int] | None = None  # its tag, by field
    asked: float = 0  # an answer from before then is about an earlier example with this id
    steps: bytes = b""  # as in a Sample
    number: float | None = None  # as in an Answer


class Page(Entry):
    period: int
    items: list[Item]
    size: int = 0


class Pace(Entry):
    """Where the drawing stands."""

    drawn_until: float
    credit: float = 0.0  # budget that earlier panes had too few examples to use
    fraction: float = 0.0  # of a request, by which the allowances so far exceed a whole number
    ahead: bool = False  # whether the request that `fraction` is part of was already made
    without_ids: float = 0.0  # the share of examples, in the last few panes


class StoredRows(msgspec.Struct, frozen=True, omit_defaults=True):
    """Remembered examples, or late labels, as little-endian arrays."""

    classifiers: tuple[str, ...]
    tickets: bytes  # the 64-bit XXH3 hash of each id, which is never stored itself
    times: bytes  # doubles
    cells: bytes  # rows × classifiers, of 16 bits
    segments: StoredTags | None = None
    steps: bytes = b""  # as in a Sample


class StoredSheet(msgspec.Struct, frozen=True, omit_defaults=True):
    """The examples of a sheet, in a pickled `Counts`."""

    classifiers: tuple[str, ...]
    cells: bytes  # as in a Sample
    labels: list[int]
    probabilities: list[float]
    segments: StoredTags | None
    steps: bytes = b""


class RowsPage(Entry):
    rows: StoredRows
    reading: str = ""  # see `_labels/reading.py`; 1.1.0 kept none


class LabelGap(msgspec.Struct, frozen=True, array_like=True):
    """The examples from `first` to `last` lack labels that were due from `since` to `until`."""

    first: float
    last: float
    since: float
    until: float


class RejectedLabels(msgspec.Struct, frozen=True, array_like=True):
    """So many late labels came between two times, and could not be read."""

    first: float
    last: float
    labels: int


class Levels(Entry):
    """Which examples and late labels could have been seen."""

    only_positives: bool
    until: dict[int, float]  # up to what time each level of sampling holds
    gaps: list[LabelGap] = msgspec.field(default_factory=list)
    rejected: dict[str, RejectedLabels] = msgspec.field(
        default_factory=dict
    )  # by its message's key
    switched: list[float] = msgspec.field(default_factory=list)  # when `truth.reported` changed
    ambiguous_until: float = 0  # the latest example whose id another had too recently
    flagged_gaps: list[LabelGap] = msgspec.field(default_factory=list)  # those of the reviews


class DriftState(Entry):
    learnt_until: float = -math.inf  # panes that start before it are learnt, or passed over
    reset_at: float = -math.inf
    alarmed_since: float | None = None
    culprit: str | None = None
    raised: dict[str, float] = msgspec.field(default_factory=dict)  # by culprit or warning's code


class Spell(msgspec.Struct, frozen=True):
    """The hours of each day in which a mild alarm is usual. See `_drift/spells.py`."""

    start: float  # on the day of that alarm
    length: float
    middle: float  # on the latest day on which it was looked for
    peaks: dict[str, float]  # of each measure's gravity
    absent: int = 0  # days in a row


class Standing(Entry):
    """One classifier's baseline by one kind of evidence, and its alarm. See `_drift/upkeep.py`.

    Outcomes are deflated little-endian 32-bit floats: weights and squares × classes × outcomes.
    """

    segment: SegmentKey | None
    check: str
    classifier: str
    born: float
    seen_at: float
    usual: bytes = b""
    waiting: list[bytes] = msgspec.field(default_factory=list)  # to join it, oldest first
    learnt_at: float = -math.inf
    raised: dict[str, float] = msgspec.field(default_factory=dict)  # as in `recall/1`: its end
    since: float = 0
    severe: bool = False
    cleared_at: float = -math.inf  # no change is looked for before it
    trusted_from: float = -math.inf  # labels before it are of a fault
    peaks: dict[str, float] = msgspec.field(default_factory=dict)  # of gravity, in this alarm
    spell: Spell | None = None


class TrafficBlock(msgspec.Struct, array_like=True):
    """Some panes of a period, as `_labels/comparing/traffic.py` totals them."""

    first_item: int  # how many requests the period had before it
    end: float
    totals: dict[str, bytes]  # little-endian doubles: strata × COLUMNS


class Period(Entry):
    start: float
    end: float
    random: bool
    classifiers: list[str] = msgspec.field(default_factory=list)  # in order of appearance
    totals: bytes = b""  # little-endian doubles: classifiers × GROUPS × TOTALS
    items: int = 0
    champion: str | None = None  # as the config named it
    versus: dict[str, bytes] = msgspec.field(default_factory=dict)  # totals against each version
    reading: str = ""  # of its cells; see `_labels/reading.py`
    classes: list[str] = msgspec.field(default_factory=list)  # as its labels number them
    # If it is random, its traffic up to a time: by classifier, as in `_labels/vetting/mix.py`.
    mix: dict[str, list[int]] = msgspec.field(default_factory=dict)
    mixed_until: float = 0
    compared: str = ""  # what its blocks were counted for; 1.0.0 and 1.1.0 kept none
    blocks: list[TrafficBlock] = msgspec.field(default_factory=list)


Measure: TypeAlias = Literal["classes", "scores", "disagreement"]


class Shares(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Counts out of some examples, and the range that each has covered as a share of them."""

    measure: Measure
    classifiers: tuple[str, ...]
    examples: float
    hits: list[float]
    low: list[float]
    high: list[float]


class PatternBlock(Entry):
    """WeightedPatterns as little-endian arrays: cells and classes of 16 bits, and doubles.

    A span with no solution has no rows. `shares` are stored where the rows cannot give them.
    """

    start: float
    end: float
    classifiers: tuple[str, ...]
    cells: bytes
    truth: bytes
    weight: bytes
    variance: bytes
    shares: list[Shares] = msgspec.field(default_factory=list)
    basis: tuple[str, ...] = ()  # what its classes rest on, besides agreement


class Profile(NamedTuple):
    """Of one predictor of real values."""

    spread: float  # the standard deviation of its own values
    offset: float  # its mean gap from the median predictor
    scatter: float  # the standard deviation of its gap from a typical other


class Snapshot(msgspec.Struct, frozen=True):
    """How far apart each pair's answers or values lay, over half a window."""

    classifiers: tuple[str, ...]
    pairs: bytes  # little-endian doubles: overlap, RMS gap and its stderr × the pairs i < j
    errors: dict[str, float]
    # Release 1.1.0 kept neither of these.
    profiles: dict[str, Profile] = msgspec.field(default_factory=dict)
    labelled: bool | None = None  # whether the errors rest on a reference or on labels


class GapBlock(Entry):
    start: float
    end: float
    snapshots: list[Snapshot]


class StoredBreach(Entry):
    breach: Breach  # as it began


class StoredHistory(Entry):
    """A domain's last day of figures."""

    classifiers: tuple[str, ...]
    width: int  # of a figure: 1 for an error alone, 3 with its interval
    times: bytes  # little-endian doubles
    figures: bytes  # little-endian 32-bit floats: times × classifiers × width
