"""Which metadata a search takes itself, and which go to its splitter and to each scorer."""

from typing import Any, ClassVar

from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from ..._estimators.base import Estimator, RequestsWeights
from ..scoring import (
    ONLY_SCORE,
    read_scoring,
    routing_is_enabled,
    stated_requests,
    weight_request,
    weights_if_accepted,
)

_SCORER = "scorer_"  # before a scorer's name in the router, where "splitter" is taken


class RoutesToScorers(RequestsWeights, Estimator):
    """An estimator with the parameters ``cv`` and ``scoring``."""

    #: What ``scoring=None`` stands for.
    _default_scoring: ClassVar[str]
    # The splitter asks for groups, if it needs them.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": False}

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata the search takes itself, and which go to its splitter and scorers.

        Returns
        -------
        MetadataRouter
        """
        own, scorers = super().get_metadata_routing(), self._scorers
        if self.scoring is None:  # the search's own request for score stands for the scorer's
            scorers = {ONLY_SCORE: own}
        requests = {_SCORER + name: stated_requests(each) for name, each in scorers.items()}
        if all(weight_request(each, "score") is not None for each in scorers.values()):
            own = get_routing_for_object(own)
            own.score.add_request(param="sample_weight", alias=False)  # the scorers decide
        to_split = MethodMapping().add(caller="fit", callee="split")
        to_score = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(own)
            .add(splitter=self.cv, method_mapping=to_split)
            .add(method_mapping=to_score.add(caller="score", callee="score"), **requests)
        )

    @property
    def _scorers(self) -> dict[str, Any]:
        return read_scoring(self._default_scoring if self.scoring is None else self.scoring)

    def _own_request(self, method: str) -> Any:
        return weight_request(super().get_metadata_routing(), method)

    def _route(
        self, method: str, sample_weight: Any, **params: Any
    ) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """The splitter's keywords, and each scorer's.

        A scorer that has not said whether it wants weights gets those that the search uses.
        """
        scorers = self._scorers
        if not routing_is_enabled():
            if unknown := sorted(set(params) - {"groups"}):
                raise ValueError(
                    f"Passing {unknown} to {method} needs "
                    "sklearn.set_config(enable_metadata_routing=True)."
                )
            return params, {
                name: weights_if_accepted(name, scorer, sample_weight)
                for name, scorer in scorers.items()
            }
        given = params | {"sample_weight": sample_weight}
        routed = process_routing(self, method, **{k: v for k, v in given.items() if v is not None})
        score_params = {}
        for name, scorer in scorers.items():
            request = (
                self._own_request("score")
                if self.scoring is None
                else weight_request(scorer, "score")
            )
            score_params[name] = dict(routed[_SCORER + name]["score"])
            if request is None and self._own_request(method) is not False:
                score_params[name] |= weights_if_accepted(name, scorer, sample_weight)
        return dict(routed["splitter"]["split"]) if method == "fit" else {}, score_params
