"""What the back ends for a user's own application have in common."""

from collections.abc import Collection
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from evalmake.config.settings import NonNegativeInt, PositiveFloat
from evalmake.errors import UserError
from evalmake.models.base import BEYOND_TEXT, LIKELIHOODS, Backend
from evalmake.secrets import expand


class Application(Backend, frozen=True, kw_only=True):
    revision: str | int | None = None
    """Your name for what evalmake cannot see, such as an index or a deployment. Change it to ask everything again.
    It may hold `${VARIABLE}`."""
    timeout: PositiveFloat = 600
    """Seconds that one call may take."""
    retries: NonNegativeInt = 10
    """Retries after a network error. An error of the application itself gets fewer."""

    def resolve(self, folder: Path, where: str) -> Self:
        if self.budget or (self.price and (self.price.input or self.price.output)):
            raise UserError(f"{where}: an application's tokens are not counted. Remove its `price` and `budget`.")
        try:
            return replace(self, revision=None if self.revision is None else expand(str(self.revision)))
        except UserError as error:
            raise UserError(f"{where}.revision: {error}") from None

    def unsupported_features(self) -> dict[str, str]:
        features = [*LIKELIHOODS, *BEYOND_TEXT, "scorer: tool_calls"]
        return dict.fromkeys(features, "an application takes text and gives text")

    def own_params(self) -> list[str]:
        """The names of the parameters that this model sets, for any dataset."""
        params = self.params | self.sweep
        for override in self.overrides.values():
            params |= override.params
        return [name for name, value in params.items() if value is not None]

    def check_params_taken(self, taken: Collection[str], where: str, advice: str) -> None:
        """A parameter that does not reach the application would seem to have no effect. We apply `stop` ourselves."""
        ignored = sorted(set(self.own_params()) - {*taken, "stop"})
        if ignored and "params" not in taken:
            raise UserError(f"{where}: the parameter `{ignored[0]}` would not reach the application. {advice}")
