"""The names and the options that a new stream or fleet may have."""

from collections.abc import Mapping
from typing import Any

from livefit.core.inputs.keys import parse_key
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.engine.catalogue import Catalogue
from livefit.engine.limits import Limits
from livefit.engine.rules import Rules
from livefit.errors import OptionsConflictError
from livefit.names import check_fleet_name, check_name


class Creation:
    def __init__(self, catalogue: Catalogue, limits: Limits, rules: Rules) -> None:
        self._catalogue, self._limits, self._rules = catalogue, limits, rules

    def blank_model(self, name: str, fleet: bool, chosen: dict[str, Any]) -> Model:
        """Check the name and the options of what is to be created. A member has its fleet's."""
        options = self._options_of_new(name, fleet, chosen)
        if (key := self._catalogue.resolve(name).key) is not None:
            parse_key(key)
        else:
            self.check_name(name, fleet)
            self.check_limits(vars(options))
        return Model.blank(options)

    def _options_of_new(self, name: str, fleet: bool, chosen: dict[str, Any]) -> Options:
        """Those that the caller chose, and for the rest those of its rule."""
        if ruled := self._rules.of_stream(name).options:
            return Options.parse(ruled, fleet).altered(chosen, fleet)
        return Options.parse(chosen, fleet)

    def require_options(
        self, name: str, model: Model, chosen: dict[str, Any] | None, fleet: bool
    ) -> None:
        owner = name.partition("/")[0] if fleet else name
        if chosen is None or not model.options.differences(Options.parse(chosen, fleet)):
            return
        if others := model.options.differences(self._options_of_new(owner, fleet, chosen)):
            raise OptionsConflictError(f"{name!r} exists with other options: {others}")

    def check_name(self, name: str, fleet: bool) -> None:
        self._limits.check("max_name", len((check_fleet_name if fleet else check_name)(name)))

    def check_limits(self, options: Mapping[str, Any]) -> None:
        self._limits.check("max_sample", options.get("sample", 0))
        if isinstance(options.get("window"), int):
            self._limits.check("max_window", options["window"])
