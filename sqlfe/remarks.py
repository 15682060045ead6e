"""What a user should know about a table, a column or a feature."""

from msgspec import Struct

_LEFT_OUT = "left out: "


class Remark(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`remedy` is the line that changes it. One that can do harm is right only `when` this holds."""

    subject: str
    reason: str
    remedy: str = ""
    when: str = ""

    @classmethod
    def left_out(cls, subject: str, cause: str, remedy: str) -> "Remark":
        return cls(subject, _LEFT_OUT + cause, remedy)

    @property
    def lead(self) -> str:
        """The words before the remedy."""
        return f"Only if {self.when}" if self.when else "To let it in"

    @property
    def cause(self) -> str:
        """The reason, under a heading that already says that the subject was left out."""
        return self.reason.removeprefix(_LEFT_OUT)
