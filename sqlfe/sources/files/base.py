"""What every reader of a file format has to supply."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

from sqlfe.sources.base import Source
from sqlfe.sources.files.filesystem import Files


@dataclass
class FileSource(Source):
    """A table in one or more files of one format."""

    files: Files
    is_optional: bool = False

    @classmethod
    @abstractmethod
    def column_names(cls, path: str) -> list[str]:
        """Those of one local file, found cheaply: they tell whether files are parts of one table."""

    def state(self) -> Hashable:
        return self.files.state()
