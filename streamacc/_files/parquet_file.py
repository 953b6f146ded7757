"""Reads a Parquet file of outputs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
from pyarrow import parquet

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.arrow_columns import as_ids, as_times, as_values
from streamacc._files.rows import ReadOptions, TableRows, batches_of, find_roles
from streamacc._records.batch import Batches

_CELLS = 2**19  # in one run of rows
_BUFFER_BYTES = 2**16  # for each column, so that a large row group is never held whole


class ParquetFile:
    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name = name
        self._file = file
        with self._reading():
            self._metadata = parquet.read_metadata(file)
            self.names: list[str] = self._metadata.schema.to_arrow_schema().names

    def batches(self, config: Config, options: ReadOptions) -> Iterator[Batches]:
        roles = find_roles(self.names, config, options, self.name)
        leaves = {column.path for column in self._metadata.schema}
        words = leaves & {roles.domain, roles.classifier, roles.truth, *roles.outputs}
        readers = {roles.id: as_ids, roles.timestamp: as_times}
        for start, batch in self._batches(roles.names, coded=words):
            arrays = zip(batch.schema.names, batch.columns, strict=True)
            columns = {name: readers.get(name, as_values)(array) for name, array in arrays}
            numbers = range(start, start + len(batch))
            rows = TableRows(self.name, range(start + 1, numbers.stop + 1), numbers, columns, "row")
            yield batches_of(rows, roles, config, options)

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each row with its number, as JSON Lines would give it."""
        for start, batch in self._batches(self.names, rows=2**10):
            yield from enumerate(batch.to_pylist(maps_as_pydicts="lossy"), start + 1)

    def _batches(
        self, wanted: Collection[str], rows: int = 0, coded: Collection[str] = ()
    ) -> Iterator[tuple[int, Any]]:
        """Columns of text that are `coded` keep the dictionary that they are stored with."""
        names, start = [name for name in self.names if name in wanted], 0
        if len(set(names)) < len(names):
            raise InputError(f"{self.name}: two columns have the same name; name each differently")
        with self._reading():
            size = rows or max(1, _CELLS // len(names))
            file = parquet.ParquetFile(
                self._file,
                metadata=self._metadata,
                read_dictionary=list(coded),
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
            )
            for batch in file.iter_batches(size, columns=names, use_threads=False):
                yield start, batch
                start += len(batch)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {self.name} as Parquet: {error}") from None
