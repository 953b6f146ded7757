"""Prints what `streamacc` exports, as JSON. Any release can run it."""

import inspect
import json

import streamacc

_SPECIAL = {"__add__", "__radd__"}


def parameters(item):
    """Each parameter's name, kind and default, for what can be called."""
    if not callable(item) or (inspect.isclass(item) and issubclass(item, Exception)):
        return []
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(item).parameters.values()
    ]


def exports():
    found = {}
    for name in streamacc.__all__:
        item = getattr(streamacc, name)
        found[name] = parameters(item)
        if inspect.isclass(item):
            bases = (base.__name__ for base in item.__mro__ if base.__name__[0] != "_")
            found |= {f"{name}({base})": [] for base in bases}
            ours = [base for base in item.__mro__ if base.__module__.startswith("streamacc")]
            members = {m for base in ours for m in (*vars(base), *inspect.get_annotations(base))}
            for member in members:
                if member[0] != "_" or member in _SPECIAL:
                    found[f"{name}.{member}"] = parameters(getattr(item, member, None))
    return found


if __name__ == "__main__":
    print(json.dumps(exports()))
