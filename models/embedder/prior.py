"""What the teacher knows of each token. A linear map of it predicts most of a trained row."""

import torch
from student import OUTPUT, Weights
from teacher import Teacher
from ternlight import VOCABULARY
from texts import FIRST_WORD
from torch import Tensor
from torch.nn import functional

# How many uses of a token the prediction is worth, and from how many on a row is trusted.
PRIOR_USES, TRUSTED_USES = 6, 100
RIDGE = 10


def token_features() -> Tensor:
    """The teacher's own table, beside its vector for each token alone."""
    teacher = Teacher()
    alone = teacher.embed([[101, token, 102] for token in range(VOCABULARY)])
    parts = functional.layer_norm(teacher.table, (OUTPUT,)), alone
    centred = (part - part[FIRST_WORD:].mean(0) for part in parts)
    return torch.cat([part / part[FIRST_WORD:].std() for part in centred], 1)


def shrink_rare_rows(table: Weights, features: Tensor, uses: Tensor) -> None:
    """Turns the rows that are not rounded towards their prediction, the rarest most."""
    rows = table["table"] - table["table"].mean(1, keepdim=True)
    directions, inputs = functional.normalize(rows), functional.pad(features, (0, 1), value=1)
    weighted = inputs.T * (uses / (uses + TRUSTED_USES))
    normal = weighted @ inputs + RIDGE * torch.eye(len(weighted))
    predicted = inputs @ torch.linalg.solve(normal, weighted @ directions)
    shares = PRIOR_USES / (PRIOR_USES + 10 + uses[:, None])
    turned = functional.normalize(directions.lerp(predicted, shares)) * rows.norm(dim=1)[:, None]
    table["table"] = turned.where(table["scales"] == 0, table["table"])
