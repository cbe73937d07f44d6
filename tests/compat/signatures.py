"""The names and parameters of a Python package."""

import inspect


def _parameters(name, function):
    everything = inspect.signature(function).parameters.values()
    parameters = [each for each in everything if each.name != "self"]
    required = [
        each.name
        for each in parameters
        if each.default is each.empty
        and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    yield f"python {name} requires ({', '.join(required)})"
    for position, each in enumerate(parameters):
        place = "by name" if each.kind == each.KEYWORD_ONLY else f"at {position}"
        yield f"python {name}({each.name}) {place}"


def _facts(name, thing):
    yield f"python {name}"
    if inspect.isfunction(thing):
        yield from _parameters(name, thing)
    elif inspect.isclass(thing):
        for base in thing.__mro__[1:-1]:
            if issubclass(base, Exception):
                yield f"python {name} is a {base.__name__}"
        for member in {*vars(thing), *getattr(thing, "__annotations__", ())}:
            if member in ("__call__", "__enter__") or not member.startswith("_"):
                yield from _facts(f"{name}.{member}", vars(thing).get(member))


def python_facts(package):
    for name in package.__all__:
        yield from _facts(f"{package.__name__}.{name}", getattr(package, name))
