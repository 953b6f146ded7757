"""A domain's last day of figures, as stored on the state topic."""

from streamacc._wire.monitors import Entry


class StoredHistory(Entry):
    classifiers: tuple[str, ...]
    width: int  # of a figure: 1 for an error alone, 3 with its interval
    times: bytes  # little-endian doubles
    figures: bytes  # little-endian 32-bit floats: times × classifiers × width
