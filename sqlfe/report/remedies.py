"""What the API advises in keywords, as the command line takes it."""

import ast
import shlex

_LISTS = {"trust": "--trust", "exclude": "--exclude", "entity": "--entity"}
_PAIRS = {"known_at": "--known-at", "roles": "--role", "formats": "--format"}


def as_options(keywords: str) -> str | None:
    """None if `keywords` are no literal arguments that have options.

    >>> as_options("trust=['users.last seen'], time_columns={'cards': None, 'orders': 'sent_at'}")
    "--trust 'users.last seen' --undated cards --time orders.sent_at"
    """
    try:
        call = ast.parse(f"f({keywords.replace(' with infer=True', '')})", mode="eval").body
        given = call.keywords if isinstance(call, ast.Call) else []
        words = [word for each in given for word in _words(each.arg, ast.literal_eval(each.value))]
    except (SyntaxError, ValueError):
        return None
    return shlex.join(words) or None


def _words(name: str | None, value: object) -> list[str]:
    match name, value:
        case "relationships", [
            {"parent": parent, "child": child, "parent_key": str(key), "child_key": str(own)}
        ]:
            return ["--link", f"{child}.{own}={parent}.{key}"]
        case "cutoff", False:
            return ["--no-cutoff"]
        case "cutoff" | "horizon" | "weight" | "earlier", str(text):
            return [f"--{name}", text]
        case str(), list(items) if name in _LISTS and ... not in items:
            return [word for item in items for word in (_LISTS[name], str(item))]
        case str(), dict(pairs) if name in _PAIRS and ... not in pairs.values():
            return [word for key, item in pairs.items() for word in (_PAIRS[name], f"{key}={item}")]
        case "time_columns", dict(times) if ... not in times.values():
            options = (("--time", f"{t}.{time}") if time else ("--undated", t) for t, time in times.items())
            return [word for option in options for word in option]
    raise ValueError(name)
