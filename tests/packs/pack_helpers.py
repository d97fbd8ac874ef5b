"""One-op specs that compile quickly."""


def scale(factor=2, name="Scale", **extra):
    keys = {
        "op": name,
        "summary": "Multiply.",
        "attrs": "{T: [float32]}",
        "inputs": "{x: T}",
        "outputs": "{y: T}",
        "kernel": f"y = {factor} * x",
        **extra,
    }
    return "".join(f"{key.rstrip('_')}: {value}\n" for key, value in keys.items() if value)


def saved(folder, text, name="ops.yaml"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name
