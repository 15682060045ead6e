"""The options that choose the rows to compute features for."""

from typing import Annotated

from typer import Option

from sqlfe.cli.options.groups import Text

Rows = Annotated[Text, Option(metavar="TABLE", help="Score this table's rows in place of the root's.")]
AsOf = Annotated[Text, Option(metavar="TIME", help="One cutoff for all rows: now, or an ISO date or time.")]
Where = Annotated[Text, Option(metavar="SQL", help="Only the rows that pass this condition.")]
