"""The names of variants.

A variant is one of a dataset's `prompts` (`terse`), one combination of a model's `sweep` (`temperature=0.7`), or both
(`terse,temperature=0.7`). Jobs and files treat each as a dataset of its own, such as `tickets+terse`.
"""

from typing import NamedTuple


class Variant(NamedTuple):
    """Either part may be empty."""

    prompt: str = ""
    params: str = ""

    @classmethod
    def parse(cls, name: str) -> "Variant":
        first, _, rest = name.partition(",")
        return cls("", name) if "=" in first else cls(first, rest)

    @property
    def name(self) -> str:
        return ",".join(filter(None, self))

    def agrees_with(self, other: "Variant") -> bool:
        """True if they are equal in each part that both have."""
        return all(ours == theirs for ours, theirs in zip(self, other, strict=True) if ours and theirs)


def join_dataset(dataset: str, variant: str) -> str:
    """The dataset's name in jobs and files. No name in a config holds a plus sign."""
    return f"{dataset}+{variant}" if variant else dataset


def split_dataset(name: str) -> tuple[str, str]:
    """The config's dataset and the variant, which may be empty."""
    dataset, _, variant = name.partition("+")
    return dataset, variant


def model_label(model: str, variant: str) -> str:
    """What the user calls a model's variant: `MODEL/VARIANT`."""
    return f"{model}/{variant}" if variant else model


def split_label(label: str) -> tuple[str, str]:
    """The model and the variant, which may be empty."""
    model, _, variant = label.partition("/")
    return model, variant
