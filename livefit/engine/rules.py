"""What an operator has said about streams that do not exist yet."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from livefit.core.inputs.tags import selector


class Rule(NamedTuple):
    match: Sequence[str] = ("*",)  # Shell patterns.
    options: Mapping[str, Any] = frozendict()
    y: Sequence[str] = ()  # With any, the rule is only for these fields.
    x: Sequence[str] = ()  # Other fields of the same line or object, in place of the time.
    drop: bool = False
    counter: bool | None = None  # Whether a fall is a reset. None leaves it to the metric.
    where: Sequence[str] = ()  # With `drop`, only for series with these tags.

    def is_for(self, name: str, key: str | None) -> bool:
        """A field is also matched by the name of its measurement, or of its JSON object."""
        parents = [name[:i] for i, letter in enumerate(name) if letter in "./"]
        if self.y:
            parents = [each for each in parents if name[len(each) + 1 :] in self.y]
        names = [name, *parents] if parents or not self.y else []
        matches = any(fnmatchcase(each, pattern) for each in names for pattern in self.match)
        return matches and (not self.where or (key is not None and selector(self.where)(key)))


_NO_RULE = Rule()


class Rules(tuple[Rule, ...]):
    """The first that matches applies."""

    def of_series(self, name: str, key: str = "") -> Rule:
        return next((rule for rule in self if rule.is_for(name, key)), _NO_RULE)

    def of_stream(self, name: str) -> Rule:
        """Of a stream or a whole fleet, for which rules with `where` do not count."""
        return next((rule for rule in self if rule.is_for(name, None)), _NO_RULE)
