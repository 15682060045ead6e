"""What the API advises in keywords, as the command line takes it."""

import ast
import shlex

LET_IN = "Let in only what you know was recorded before each cutoff, and never changed."
# The keywords that an option stands for, with that option.
_SAME = "as_of cutoff database earlier entity exclude horizon incremental known_at on rows start_from"
OPTIONS = {
    **{
        name: f"--{name.replace('_', '-')}" for name in (*_SAME.split(), "trust", "upload", "weight", "where")
    },
    **{f"{name}s": f"--{name}" for name in ("format", "key", "ref", "role")},
    "time_columns": "--time",
    "relationships": "--link",
}


def as_options(keywords: str) -> str | None:
    """None if `keywords` are no literal arguments that have options.

    >>> as_options("trust=['users.last seen'], time_columns={'cards': None, 'orders': 'sent_at'}")
    "--trust 'users.last seen' --undated cards --time orders.sent_at"
    """
    try:
        call = ast.parse(f"f({keywords})", mode="eval").body
        given = call.keywords if isinstance(call, ast.Call) else []
        words = [word for each in given for word in _words(str(each.arg), ast.literal_eval(each.value))]
    except (SyntaxError, ValueError):
        return None
    return shlex.join(words) or None


def _words(name: str, value: object) -> list[str]:
    match name, value:
        case "relationships", [
            {"parent": parent, "child": child, "parent_key": str(key), "child_key": str(own)}
        ]:
            return ["--link", f"{child}.{own}={parent}.{key}"]
        case "infer", True:  # Options always add to what is inferred.
            return []
        case "cutoff", False:
            return ["--no-cutoff"]
        case "cutoff" | "horizon" | "weight" | "earlier", str(text):
            return [OPTIONS[name], text]
        case "trust" | "exclude" | "entity", list(items) if ... not in items:
            return [word for item in items for word in (OPTIONS[name], str(item))]
        case "known_at" | "roles" | "formats", dict(pairs) if ... not in pairs.values():
            return [word for key, item in pairs.items() for word in (OPTIONS[name], f"{key}={item}")]
        case "time_columns", dict(times) if ... not in times.values():
            options = (("--time", f"{t}.{time}") if time else ("--undated", t) for t, time in times.items())
            return [word for option in options for word in option]
    raise ValueError(name)
