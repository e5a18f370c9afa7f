"""Whether stored work belongs to the model at hand, and if not, what differs."""

import json
from typing import Any

from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.trees.model import Model


def _tree(model: Model) -> dict[str, Any]:
    categories = [
        {
            "tree": category.tree,
            "category": category.name,
            "response": model.response_of[category],
            "paths": [str(path) for path in model.paths_to(category)],
        }
        for category in model.categories
    ]
    return {"categories": categories, "restrictions": model.restricted}


def understood(bound: BoundModel) -> dict[str, Any]:
    """`BoundModel.describe`, with a tree as it was understood: comments and layout may change."""
    return bound.describe() | (
        {"model": _tree(bound.model)} if isinstance(bound, BoundTree) else {}
    )


def plain_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=float))


def difference(stored: Any, given: Any) -> list[str] | None:
    """The keys that lead to the first place where two JSON values differ."""
    if stored == given:
        return None
    if isinstance(stored, dict) and isinstance(given, dict):
        for key in stored | given:
            if (below := difference(stored.get(key), given.get(key))) is not None:
                return [key, *below]
    if isinstance(stored, list) and isinstance(given, list) and len(stored) == len(given):
        return next(keys for keys in map(difference, stored, given) if keys is not None)
    return []
