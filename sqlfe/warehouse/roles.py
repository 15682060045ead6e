"""What features may do with each column."""

from collections.abc import Collection

from sqlfe.schema import Role, Storage
from sqlfe.warehouse.names import is_code_like, is_key_like


def infer_role(
    name: str, storage: Storage, *, keyed: Collection[str], unique: Collection[str]
) -> tuple[Role, str]:
    """A column's role and the reason for it. `keyed` are the columns in a key or a link."""
    if storage is Storage.OTHER:
        return Role.UNUSABLE, "its type (a list, struct, binary, interval or the like) cannot be used"
    if storage.is_time:
        return Role.TIME, "a date or timestamp"
    if name in keyed:
        return Role.IDENTIFIER, "part of a key or a link"
    if name in unique:
        return Role.IDENTIFIER, "named like a key, and unique"
    if storage is Storage.BOOLEAN:
        return Role.NUMBER, "true or false, read as 1 or 0"
    if not storage.is_number:
        return Role.CATEGORY, "text"
    if is_key_like(name) or is_code_like(name):
        return Role.CATEGORY, "named like a code, so never summed"
    return Role.NUMBER, "a number"


def can_play(storage: Storage, role: Role) -> bool:
    fits = {Role.NUMBER: storage.is_number, Role.TIME: storage.is_time, Role.UNUSABLE: True}
    return fits.get(role, storage is not Storage.OTHER)
