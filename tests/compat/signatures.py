"""The names and parameters of a Python package."""

import inspect


def _parameters(name, function):
    parameters = inspect.signature(function).parameters.values()
    for position, each in enumerate(p for p in parameters if p.name != "self"):
        place = "by name" if each.kind == each.KEYWORD_ONLY else f"at {position}"
        yield f"python {name}({each.name}) {place}"
        if each.default is not each.empty:
            yield f"python {name}({each.name}) is optional"


def _facts(name, thing):
    yield f"python {name}"
    if inspect.isfunction(thing):
        yield from _parameters(name, thing)
    elif inspect.isclass(thing):
        for base in thing.__mro__[1:-1]:
            if issubclass(base, Exception):
                yield f"python {name} is a {base.__name__}"
        for member in {*vars(thing), *getattr(thing, "__annotations__", ())}:
            value = vars(thing).get(member)
            special = member.startswith("__") and inspect.isfunction(value)
            if member in ("__call__", "__enter__") if special else member[0] != "_":
                yield from _facts(f"{name}.{member}", value)


def python_facts(package):
    for name in package.__all__:
        yield from _facts(f"{package.__name__}.{name}", getattr(package, name))
