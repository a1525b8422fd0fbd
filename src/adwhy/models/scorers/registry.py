"""The kinds of scorer that a saved model may contain."""

from adwhy.models.scorers.account_departures import AccountDepartureScorer
from adwhy.models.scorers.base import Scorer
from adwhy.models.scorers.field_hazards import FieldHazardScorer
from adwhy.models.scorers.kernel_ridge import KernelRidgeScorer
from adwhy.models.scorers.linear import LinearScorer
from adwhy.models.scorers.media_ridge import MediaRidgeScorer
from adwhy.models.scorers.network import NetworkScorer
from adwhy.models.scorers.prior import PriorScorer
from adwhy.models.scorers.sparse_terms import SparseTermScorer
from adwhy.models.scorers.text_kernel import TextKernelScorer

SCORER_TYPES: dict[str, type[Scorer]] = {
    SparseTermScorer.kind: SparseTermScorer,
    MediaRidgeScorer.kind: MediaRidgeScorer,
    LinearScorer.kind: LinearScorer,
    TextKernelScorer.kind: TextKernelScorer,
    KernelRidgeScorer.kind: KernelRidgeScorer,
    FieldHazardScorer.kind: FieldHazardScorer,
    NetworkScorer.kind: NetworkScorer,
    AccountDepartureScorer.kind: AccountDepartureScorer,
    PriorScorer.kind: PriorScorer,
}
