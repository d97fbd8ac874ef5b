"""Ways to damage bytes, text and parsed documents. Each takes a `random.Random`."""

import copy
import re

_VALUES = (
    *(None, True, 0, 1, -1, 65, 2**31, 2**32 + 1, 2**62, 2**63, -(2**63), 10**400, 1.5, 1e308),
    *("", " ", "\0", "\ud800", "é", "nan", "../x", "$", "a:b", "w:99", "string", "x" * 5000),
    *([], [[]], [None], [0, 2**62], [2**40, 2**40], [1] * 70, {}, {"": None}),
)
_TOKEN = re.compile(r"\w+|\S")
_TOKENS = (
    *"[]{}(),:-*&!|>#%@'\"\\=.\n\t\0é",
    *("...", "**", "//", "<<", "if", "not", "lambda", "None", "ref", "list", "sum", "cast", "bool"),
    *("0", "-1", "1e999", "9" * 30, "9" * 5000, "1j", "0x", "nan", "(" * 300, "- " * 300),
)


def mutated_bytes(data, random):
    start = random.randrange(len(data))
    end = min(start + random.choice([1, 1, 2, 8, 100]), len(data))
    middle = random.choice([b"", random.randbytes(end - start), data[start:end] * 2, b"\xff" * 8])
    return data[:start] + random.choice([middle + data[end:]] * 9 + [b""])


def mutated_text(text, random):
    """One word or sign gives way to another of the text's, or to an awkward one."""
    tokens = list(_TOKEN.finditer(text))
    if not tokens:
        return random.choice(_TOKENS)
    old = random.choice(tokens)
    alike = [token[0] for token in tokens if token[0][0].isalnum() == old[0][0].isalnum()]
    new = random.choice(random.choice([alike, alike, _TOKENS, [""]]))
    return text[: old.start()] + new + text[old.end() :]


def _places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key, (*path, key)
            yield from _places(value[key], (*path, key))


def mutated_document(document, random):
    """A copy with up to three members changed, and words for what was done."""
    document, changes = copy.deepcopy(document), []
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        places = list(_places(document))
        parent, key, path = random.choice(places)
        old = parent[key]
        # What fits elsewhere in the document gets past the first checks.
        cousins = [p[k] for p, k, other in places if other[-2:] == path[-2:] or k == key]
        pools = [_VALUES, cousins, [p[k] for p, k, _ in places if type(p[k]) is type(old)]]
        if isinstance(old, str):
            pools += [[mutated_text(old, random)]] * 2
        elif isinstance(old, int):
            pools.append([old - 1, old + 1])
        elif isinstance(old, list):
            pools.append([old * 2, old[::-1]])
        if random.random() < 0.1 and len(document) > 1:
            del parent[key]
            changes.append(f"{path} removed")
        else:
            parent[key] = copy.deepcopy(random.choice(random.choice(pools)))
            changes.append(f"{path} = {parent[key]!a:.300}")
    return document, "; ".join(changes)
