"""Write the generated modules of `nngpverify.codegen.builtin`."""

from pathlib import Path

from nngpverify.codegen.layer import layer_source
from nngpverify.model.activation import Activation
from nngpverify.model.catalogue import CATALOGUE

FOLDER = Path(__file__).with_name("builtin")


def builtin_sources() -> dict[str, str]:
    """The text of each module, by file name."""
    sources = {}
    for name, (formula, default) in CATALOGUE.items():
        source = layer_source(Activation(name if default is None else f"{name}(x, a)"), False)
        if source is not None:
            header = f'"""Generated from s(x) = {formula}. Do not edit."""\n\n'
            sources[f"{name}.py"] = header + source
    return sources


if __name__ == "__main__":
    for file, text in builtin_sources().items():
        (FOLDER / file).write_text(text, encoding="utf-8")
