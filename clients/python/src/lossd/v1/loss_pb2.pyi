from lossd.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Loss(_message.Message):
    __slots__ = ("squared_error", "absolute_error", "huber", "smooth_l1", "pseudo_huber", "log_cosh", "quantile", "quantile_huber", "expectile", "epsilon_insensitive", "epsilon_huber", "generalized_huber", "laplace_kl", "squared_log_error", "tukey_biweight", "hampel", "cauchy", "welsch", "barron", "poisson", "gamma", "tweedie", "zero_one", "hinge", "squared_hinge", "smooth_hinge", "huberized_hinge", "modified_huber", "exponential", "binary_cross_entropy", "binary_focal", "gaussian_nll", "cox", "cross_entropy", "softmax_focal", "kl_divergence", "infogain", "crammer_singer", "weston_watkins", "multilabel_hinge", "cosine", "listwise_softmax", "margin_ranking", "hinge_embedding", "cosine_embedding", "info_nce", "contrastive", "triplet", "dice", "tversky", "lovasz_hinge", "lovasz_softmax", "iou", "giou", "diou", "ciou", "soft_dtw", "structured_hinge", "kalman_nll", "ctc", "weighted_sum", "expression")
    SQUARED_ERROR_FIELD_NUMBER: _ClassVar[int]
    ABSOLUTE_ERROR_FIELD_NUMBER: _ClassVar[int]
    HUBER_FIELD_NUMBER: _ClassVar[int]
    SMOOTH_L1_FIELD_NUMBER: _ClassVar[int]
    PSEUDO_HUBER_FIELD_NUMBER: _ClassVar[int]
    LOG_COSH_FIELD_NUMBER: _ClassVar[int]
    QUANTILE_FIELD_NUMBER: _ClassVar[int]
    QUANTILE_HUBER_FIELD_NUMBER: _ClassVar[int]
    EXPECTILE_FIELD_NUMBER: _ClassVar[int]
    EPSILON_INSENSITIVE_FIELD_NUMBER: _ClassVar[int]
    EPSILON_HUBER_FIELD_NUMBER: _ClassVar[int]
    GENERALIZED_HUBER_FIELD_NUMBER: _ClassVar[int]
    LAPLACE_KL_FIELD_NUMBER: _ClassVar[int]
    SQUARED_LOG_ERROR_FIELD_NUMBER: _ClassVar[int]
    TUKEY_BIWEIGHT_FIELD_NUMBER: _ClassVar[int]
    HAMPEL_FIELD_NUMBER: _ClassVar[int]
    CAUCHY_FIELD_NUMBER: _ClassVar[int]
    WELSCH_FIELD_NUMBER: _ClassVar[int]
    BARRON_FIELD_NUMBER: _ClassVar[int]
    POISSON_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    TWEEDIE_FIELD_NUMBER: _ClassVar[int]
    ZERO_ONE_FIELD_NUMBER: _ClassVar[int]
    HINGE_FIELD_NUMBER: _ClassVar[int]
    SQUARED_HINGE_FIELD_NUMBER: _ClassVar[int]
    SMOOTH_HINGE_FIELD_NUMBER: _ClassVar[int]
    HUBERIZED_HINGE_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_HUBER_FIELD_NUMBER: _ClassVar[int]
    EXPONENTIAL_FIELD_NUMBER: _ClassVar[int]
    BINARY_CROSS_ENTROPY_FIELD_NUMBER: _ClassVar[int]
    BINARY_FOCAL_FIELD_NUMBER: _ClassVar[int]
    GAUSSIAN_NLL_FIELD_NUMBER: _ClassVar[int]
    COX_FIELD_NUMBER: _ClassVar[int]
    CROSS_ENTROPY_FIELD_NUMBER: _ClassVar[int]
    SOFTMAX_FOCAL_FIELD_NUMBER: _ClassVar[int]
    KL_DIVERGENCE_FIELD_NUMBER: _ClassVar[int]
    INFOGAIN_FIELD_NUMBER: _ClassVar[int]
    CRAMMER_SINGER_FIELD_NUMBER: _ClassVar[int]
    WESTON_WATKINS_FIELD_NUMBER: _ClassVar[int]
    MULTILABEL_HINGE_FIELD_NUMBER: _ClassVar[int]
    COSINE_FIELD_NUMBER: _ClassVar[int]
    LISTWISE_SOFTMAX_FIELD_NUMBER: _ClassVar[int]
    MARGIN_RANKING_FIELD_NUMBER: _ClassVar[int]
    HINGE_EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    COSINE_EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    INFO_NCE_FIELD_NUMBER: _ClassVar[int]
    CONTRASTIVE_FIELD_NUMBER: _ClassVar[int]
    TRIPLET_FIELD_NUMBER: _ClassVar[int]
    DICE_FIELD_NUMBER: _ClassVar[int]
    TVERSKY_FIELD_NUMBER: _ClassVar[int]
    LOVASZ_HINGE_FIELD_NUMBER: _ClassVar[int]
    LOVASZ_SOFTMAX_FIELD_NUMBER: _ClassVar[int]
    IOU_FIELD_NUMBER: _ClassVar[int]
    GIOU_FIELD_NUMBER: _ClassVar[int]
    DIOU_FIELD_NUMBER: _ClassVar[int]
    CIOU_FIELD_NUMBER: _ClassVar[int]
    SOFT_DTW_FIELD_NUMBER: _ClassVar[int]
    STRUCTURED_HINGE_FIELD_NUMBER: _ClassVar[int]
    KALMAN_NLL_FIELD_NUMBER: _ClassVar[int]
    CTC_FIELD_NUMBER: _ClassVar[int]
    WEIGHTED_SUM_FIELD_NUMBER: _ClassVar[int]
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    squared_error: SquaredError
    absolute_error: AbsoluteError
    huber: Huber
    smooth_l1: SmoothL1
    pseudo_huber: PseudoHuber
    log_cosh: LogCosh
    quantile: Quantile
    quantile_huber: QuantileHuber
    expectile: Expectile
    epsilon_insensitive: EpsilonInsensitive
    epsilon_huber: EpsilonHuber
    generalized_huber: GeneralizedHuber
    laplace_kl: LaplaceKl
    squared_log_error: SquaredLogError
    tukey_biweight: TukeyBiweight
    hampel: Hampel
    cauchy: Cauchy
    welsch: Welsch
    barron: Barron
    poisson: Poisson
    gamma: Gamma
    tweedie: Tweedie
    zero_one: ZeroOne
    hinge: Hinge
    squared_hinge: SquaredHinge
    smooth_hinge: SmoothHinge
    huberized_hinge: HuberizedHinge
    modified_huber: ModifiedHuber
    exponential: Exponential
    binary_cross_entropy: BinaryCrossEntropy
    binary_focal: BinaryFocal
    gaussian_nll: GaussianNll
    cox: Cox
    cross_entropy: CrossEntropy
    softmax_focal: SoftmaxFocal
    kl_divergence: KlDivergence
    infogain: Infogain
    crammer_singer: CrammerSinger
    weston_watkins: WestonWatkins
    multilabel_hinge: MultilabelHinge
    cosine: Cosine
    listwise_softmax: ListwiseSoftmax
    margin_ranking: MarginRanking
    hinge_embedding: HingeEmbedding
    cosine_embedding: CosineEmbedding
    info_nce: InfoNce
    contrastive: Contrastive
    triplet: Triplet
    dice: Dice
    tversky: Tversky
    lovasz_hinge: LovaszHinge
    lovasz_softmax: LovaszSoftmax
    iou: Iou
    giou: Giou
    diou: Diou
    ciou: Ciou
    soft_dtw: SoftDtw
    structured_hinge: StructuredHinge
    kalman_nll: KalmanNll
    ctc: Ctc
    weighted_sum: WeightedSum
    expression: Expression
    def __init__(self, squared_error: _Optional[_Union[SquaredError, _Mapping]] = ..., absolute_error: _Optional[_Union[AbsoluteError, _Mapping]] = ..., huber: _Optional[_Union[Huber, _Mapping]] = ..., smooth_l1: _Optional[_Union[SmoothL1, _Mapping]] = ..., pseudo_huber: _Optional[_Union[PseudoHuber, _Mapping]] = ..., log_cosh: _Optional[_Union[LogCosh, _Mapping]] = ..., quantile: _Optional[_Union[Quantile, _Mapping]] = ..., quantile_huber: _Optional[_Union[QuantileHuber, _Mapping]] = ..., expectile: _Optional[_Union[Expectile, _Mapping]] = ..., epsilon_insensitive: _Optional[_Union[EpsilonInsensitive, _Mapping]] = ..., epsilon_huber: _Optional[_Union[EpsilonHuber, _Mapping]] = ..., generalized_huber: _Optional[_Union[GeneralizedHuber, _Mapping]] = ..., laplace_kl: _Optional[_Union[LaplaceKl, _Mapping]] = ..., squared_log_error: _Optional[_Union[SquaredLogError, _Mapping]] = ..., tukey_biweight: _Optional[_Union[TukeyBiweight, _Mapping]] = ..., hampel: _Optional[_Union[Hampel, _Mapping]] = ..., cauchy: _Optional[_Union[Cauchy, _Mapping]] = ..., welsch: _Optional[_Union[Welsch, _Mapping]] = ..., barron: _Optional[_Union[Barron, _Mapping]] = ..., poisson: _Optional[_Union[Poisson, _Mapping]] = ..., gamma: _Optional[_Union[Gamma, _Mapping]] = ..., tweedie: _Optional[_Union[Tweedie, _Mapping]] = ..., zero_one: _Optional[_Union[ZeroOne, _Mapping]] = ..., hinge: _Optional[_Union[Hinge, _Mapping]] = ..., squared_hinge: _Optional[_Union[SquaredHinge, _Mapping]] = ..., smooth_hinge: _Optional[_Union[SmoothHinge, _Mapping]] = ..., huberized_hinge: _Optional[_Union[HuberizedHinge, _Mapping]] = ..., modified_huber: _Optional[_Union[ModifiedHuber, _Mapping]] = ..., exponential: _Optional[_Union[Exponential, _Mapping]] = ..., binary_cross_entropy: _Optional[_Union[BinaryCrossEntropy, _Mapping]] = ..., binary_focal: _Optional[_Union[BinaryFocal, _Mapping]] = ..., gaussian_nll: _Optional[_Union[GaussianNll, _Mapping]] = ..., cox: _Optional[_Union[Cox, _Mapping]] = ..., cross_entropy: _Optional[_Union[CrossEntropy, _Mapping]] = ..., softmax_focal: _Optional[_Union[SoftmaxFocal, _Mapping]] = ..., kl_divergence: _Optional[_Union[KlDivergence, _Mapping]] = ..., infogain: _Optional[_Union[Infogain, _Mapping]] = ..., crammer_singer: _Optional[_Union[CrammerSinger, _Mapping]] = ..., weston_watkins: _Optional[_Union[WestonWatkins, _Mapping]] = ..., multilabel_hinge: _Optional[_Union[MultilabelHinge, _Mapping]] = ..., cosine: _Optional[_Union[Cosine, _Mapping]] = ..., listwise_softmax: _Optional[_Union[ListwiseSoftmax, _Mapping]] = ..., margin_ranking: _Optional[_Union[MarginRanking, _Mapping]] = ..., hinge_embedding: _Optional[_Union[HingeEmbedding, _Mapping]] = ..., cosine_embedding: _Optional[_Union[CosineEmbedding, _Mapping]] = ..., info_nce: _Optional[_Union[InfoNce, _Mapping]] = ..., contrastive: _Optional[_Union[Contrastive, _Mapping]] = ..., triplet: _Optional[_Union[Triplet, _Mapping]] = ..., dice: _Optional[_Union[Dice, _Mapping]] = ..., tversky: _Optional[_Union[Tversky, _Mapping]] = ..., lovasz_hinge: _Optional[_Union[LovaszHinge, _Mapping]] = ..., lovasz_softmax: _Optional[_Union[LovaszSoftmax, _Mapping]] = ..., iou: _Optional[_Union[Iou, _Mapping]] = ..., giou: _Optional[_Union[Giou, _Mapping]] = ..., diou: _Optional[_Union[Diou, _Mapping]] = ..., ciou: _Optional[_Union[Ciou, _Mapping]] = ..., soft_dtw: _Optional[_Union[SoftDtw, _Mapping]] = ..., structured_hinge: _Optional[_Union[StructuredHinge, _Mapping]] = ..., kalman_nll: _Optional[_Union[KalmanNll, _Mapping]] = ..., ctc: _Optional[_Union[Ctc, _Mapping]] = ..., weighted_sum: _Optional[_Union[WeightedSum, _Mapping]] = ..., expression: _Optional[_Union[Expression, _Mapping]] = ...) -> None: ...

class SquaredError(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AbsoluteError(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Huber(_message.Message):
    __slots__ = ("delta",)
    DELTA_FIELD_NUMBER: _ClassVar[int]
    delta: float
    def __init__(self, delta: _Optional[float] = ...) -> None: ...

class SmoothL1(_message.Message):
    __slots__ = ("beta",)
    BETA_FIELD_NUMBER: _ClassVar[int]
    beta: float
    def __init__(self, beta: _Optional[float] = ...) -> None: ...

class PseudoHuber(_message.Message):
    __slots__ = ("delta",)
    DELTA_FIELD_NUMBER: _ClassVar[int]
    delta: float
    def __init__(self, delta: _Optional[float] = ...) -> None: ...

class LogCosh(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Quantile(_message.Message):
    __slots__ = ("tau",)
    TAU_FIELD_NUMBER: _ClassVar[int]
    tau: float
    def __init__(self, tau: _Optional[float] = ...) -> None: ...

class QuantileHuber(_message.Message):
    __slots__ = ("tau", "delta")
    TAU_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    tau: float
    delta: float
    def __init__(self, tau: _Optional[float] = ..., delta: _Optional[float] = ...) -> None: ...

class Expectile(_message.Message):
    __slots__ = ("tau",)
    TAU_FIELD_NUMBER: _ClassVar[int]
    tau: float
    def __init__(self, tau: _Optional[float] = ...) -> None: ...

class EpsilonInsensitive(_message.Message):
    __slots__ = ("epsilon",)
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    epsilon: float
    def __init__(self, epsilon: _Optional[float] = ...) -> None: ...

class EpsilonHuber(_message.Message):
    __slots__ = ("epsilon", "delta")
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    epsilon: float
    delta: float
    def __init__(self, epsilon: _Optional[float] = ..., delta: _Optional[float] = ...) -> None: ...

class GeneralizedHuber(_message.Message):
    __slots__ = ("delta",)
    DELTA_FIELD_NUMBER: _ClassVar[int]
    delta: float
    def __init__(self, delta: _Optional[float] = ...) -> None: ...

class LaplaceKl(_message.Message):
    __slots__ = ("alpha", "beta")
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    BETA_FIELD_NUMBER: _ClassVar[int]
    alpha: float
    beta: float
    def __init__(self, alpha: _Optional[float] = ..., beta: _Optional[float] = ...) -> None: ...

class SquaredLogError(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class TukeyBiweight(_message.Message):
    __slots__ = ("c",)
    C_FIELD_NUMBER: _ClassVar[int]
    c: float
    def __init__(self, c: _Optional[float] = ...) -> None: ...

class Hampel(_message.Message):
    __slots__ = ("a", "b", "c")
    A_FIELD_NUMBER: _ClassVar[int]
    B_FIELD_NUMBER: _ClassVar[int]
    C_FIELD_NUMBER: _ClassVar[int]
    a: float
    b: float
    c: float
    def __init__(self, a: _Optional[float] = ..., b: _Optional[float] = ..., c: _Optional[float] = ...) -> None: ...

class Cauchy(_message.Message):
    __slots__ = ("c",)
    C_FIELD_NUMBER: _ClassVar[int]
    c: float
    def __init__(self, c: _Optional[float] = ...) -> None: ...

class Welsch(_message.Message):
    __slots__ = ("c",)
    C_FIELD_NUMBER: _ClassVar[int]
    c: float
    def __init__(self, c: _Optional[float] = ...) -> None: ...

class Barron(_message.Message):
    __slots__ = ("alpha", "c")
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    C_FIELD_NUMBER: _ClassVar[int]
    alpha: float
    c: float
    def __init__(self, alpha: _Optional[float] = ..., c: _Optional[float] = ...) -> None: ...

class Poisson(_message.Message):
    __slots__ = ("from_rates", "full")
    FROM_RATES_FIELD_NUMBER: _ClassVar[int]
    FULL_FIELD_NUMBER: _ClassVar[int]
    from_rates: bool
    full: bool
    def __init__(self, from_rates: bool = ..., full: bool = ...) -> None: ...

class Gamma(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Tweedie(_message.Message):
    __slots__ = ("power",)
    POWER_FIELD_NUMBER: _ClassVar[int]
    power: float
    def __init__(self, power: _Optional[float] = ...) -> None: ...

class ZeroOne(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Hinge(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SquaredHinge(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SmoothHinge(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class HuberizedHinge(_message.Message):
    __slots__ = ("delta",)
    DELTA_FIELD_NUMBER: _ClassVar[int]
    delta: float
    def __init__(self, delta: _Optional[float] = ...) -> None: ...

class ModifiedHuber(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Exponential(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BinaryCrossEntropy(_message.Message):
    __slots__ = ("from_probabilities", "label_smoothing", "positive_weight", "class_positive_weight")
    FROM_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    LABEL_SMOOTHING_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    CLASS_POSITIVE_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    from_probabilities: bool
    label_smoothing: float
    positive_weight: float
    class_positive_weight: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, from_probabilities: bool = ..., label_smoothing: _Optional[float] = ..., positive_weight: _Optional[float] = ..., class_positive_weight: _Optional[_Iterable[float]] = ...) -> None: ...

class BinaryFocal(_message.Message):
    __slots__ = ("gamma", "alpha")
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    gamma: float
    alpha: float
    def __init__(self, gamma: _Optional[float] = ..., alpha: _Optional[float] = ...) -> None: ...

class GaussianNll(_message.Message):
    __slots__ = ("from_log_variance", "full", "multivariate")
    FROM_LOG_VARIANCE_FIELD_NUMBER: _ClassVar[int]
    FULL_FIELD_NUMBER: _ClassVar[int]
    MULTIVARIATE_FIELD_NUMBER: _ClassVar[int]
    from_log_variance: bool
    full: bool
    multivariate: bool
    def __init__(self, from_log_variance: bool = ..., full: bool = ..., multivariate: bool = ...) -> None: ...

class Cox(_message.Message):
    __slots__ = ("breslow",)
    BRESLOW_FIELD_NUMBER: _ClassVar[int]
    breslow: bool
    def __init__(self, breslow: bool = ...) -> None: ...

class CrossEntropy(_message.Message):
    __slots__ = ("from_probabilities", "label_smoothing", "class_weight", "ignore_index", "from_log_probabilities", "class_axis")
    FROM_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    LABEL_SMOOTHING_FIELD_NUMBER: _ClassVar[int]
    CLASS_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    IGNORE_INDEX_FIELD_NUMBER: _ClassVar[int]
    FROM_LOG_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    CLASS_AXIS_FIELD_NUMBER: _ClassVar[int]
    from_probabilities: bool
    label_smoothing: float
    class_weight: _containers.RepeatedScalarFieldContainer[float]
    ignore_index: int
    from_log_probabilities: bool
    class_axis: int
    def __init__(self, from_probabilities: bool = ..., label_smoothing: _Optional[float] = ..., class_weight: _Optional[_Iterable[float]] = ..., ignore_index: _Optional[int] = ..., from_log_probabilities: bool = ..., class_axis: _Optional[int] = ...) -> None: ...

class SoftmaxFocal(_message.Message):
    __slots__ = ("gamma", "class_axis")
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    CLASS_AXIS_FIELD_NUMBER: _ClassVar[int]
    gamma: float
    class_axis: int
    def __init__(self, gamma: _Optional[float] = ..., class_axis: _Optional[int] = ...) -> None: ...

class KlDivergence(_message.Message):
    __slots__ = ("from_probabilities", "from_log_probabilities", "log_target", "class_axis")
    FROM_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    FROM_LOG_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    LOG_TARGET_FIELD_NUMBER: _ClassVar[int]
    CLASS_AXIS_FIELD_NUMBER: _ClassVar[int]
    from_probabilities: bool
    from_log_probabilities: bool
    log_target: bool
    class_axis: int
    def __init__(self, from_probabilities: bool = ..., from_log_probabilities: bool = ..., log_target: bool = ..., class_axis: _Optional[int] = ...) -> None: ...

class Infogain(_message.Message):
    __slots__ = ("matrix",)
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    matrix: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, matrix: _Optional[_Iterable[float]] = ...) -> None: ...

class CrammerSinger(_message.Message):
    __slots__ = ("margin",)
    MARGIN_FIELD_NUMBER: _ClassVar[int]
    margin: float
    def __init__(self, margin: _Optional[float] = ...) -> None: ...

class WestonWatkins(_message.Message):
    __slots__ = ("margin", "squared")
    MARGIN_FIELD_NUMBER: _ClassVar[int]
    SQUARED_FIELD_NUMBER: _ClassVar[int]
    margin: float
    squared: bool
    def __init__(self, margin: _Optional[float] = ..., squared: bool = ...) -> None: ...

class MultilabelHinge(_message.Message):
    __slots__ = ("class_lists",)
    CLASS_LISTS_FIELD_NUMBER: _ClassVar[int]
    class_lists: bool
    def __init__(self, class_lists: bool = ...) -> None: ...

class Cosine(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListwiseSoftmax(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class HingeEmbedding(_message.Message):
    __slots__ = ("margin",)
    MARGIN_FIELD_NUMBER: _ClassVar[int]
    margin: float
    def __init__(self, margin: _Optional[float] = ...) -> None: ...

class CosineEmbedding(_message.Message):
    __slots__ = ("margin", "eps")
    MARGIN_FIELD_NUMBER: _ClassVar[int]
    EPS_FIELD_NUMBER: _ClassVar[int]
    margin: float
    eps: float
    def __init__(self, margin: _Optional[float] = ..., eps: _Optional[float] = ...) -> None: ...

class InfoNce(_message.Message):
    __slots__ = ("temperature",)
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    temperature: float
    def __init__(self, temperature: _Optional[float] = ...) -> None: ...

class MarginRanking(_message.Message):
    __slots__ = ("margin",)
    MARGIN_FIELD_NUMBER: _ClassVar[int]
    margin: float
    def __init__(self, margin: _Optional[float] = ...) -> None: ...

class Contrastive(_message.Message):
    __slots__ = ("margin",)
    MARGIN_FIELD_NUMBER: _ClassVar[int]
    margin: float
    def __init__(self, margin: _Optional[float] = ...) -> None: ...

class Triplet(_message.Message):
    __slots__ = ("margin", "p", "swap", "eps")
    MARGIN_FIELD_NUMBER: _ClassVar[int]
    P_FIELD_NUMBER: _ClassVar[int]
    SWAP_FIELD_NUMBER: _ClassVar[int]
    EPS_FIELD_NUMBER: _ClassVar[int]
    margin: float
    p: float
    swap: bool
    eps: float
    def __init__(self, margin: _Optional[float] = ..., p: _Optional[float] = ..., swap: bool = ..., eps: _Optional[float] = ...) -> None: ...

class Dice(_message.Message):
    __slots__ = ("smooth", "from_logits")
    SMOOTH_FIELD_NUMBER: _ClassVar[int]
    FROM_LOGITS_FIELD_NUMBER: _ClassVar[int]
    smooth: float
    from_logits: bool
    def __init__(self, smooth: _Optional[float] = ..., from_logits: bool = ...) -> None: ...

class Tversky(_message.Message):
    __slots__ = ("alpha", "beta", "smooth", "from_logits")
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    BETA_FIELD_NUMBER: _ClassVar[int]
    SMOOTH_FIELD_NUMBER: _ClassVar[int]
    FROM_LOGITS_FIELD_NUMBER: _ClassVar[int]
    alpha: float
    beta: float
    smooth: float
    from_logits: bool
    def __init__(self, alpha: _Optional[float] = ..., beta: _Optional[float] = ..., smooth: _Optional[float] = ..., from_logits: bool = ...) -> None: ...

class LovaszHinge(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LovaszSoftmax(_message.Message):
    __slots__ = ("ignore_index",)
    IGNORE_INDEX_FIELD_NUMBER: _ClassVar[int]
    ignore_index: int
    def __init__(self, ignore_index: _Optional[int] = ...) -> None: ...

class Iou(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Giou(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Diou(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Ciou(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SoftDtw(_message.Message):
    __slots__ = ("gamma", "divergence")
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    DIVERGENCE_FIELD_NUMBER: _ClassVar[int]
    gamma: float
    divergence: bool
    def __init__(self, gamma: _Optional[float] = ..., divergence: bool = ...) -> None: ...

class KalmanNll(_message.Message):
    __slots__ = ("transition", "observation", "process_covariance", "initial_mean", "initial_covariance")
    TRANSITION_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    PROCESS_COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    INITIAL_MEAN_FIELD_NUMBER: _ClassVar[int]
    INITIAL_COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    transition: _containers.RepeatedScalarFieldContainer[float]
    observation: _containers.RepeatedScalarFieldContainer[float]
    process_covariance: _containers.RepeatedScalarFieldContainer[float]
    initial_mean: _containers.RepeatedScalarFieldContainer[float]
    initial_covariance: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, transition: _Optional[_Iterable[float]] = ..., observation: _Optional[_Iterable[float]] = ..., process_covariance: _Optional[_Iterable[float]] = ..., initial_mean: _Optional[_Iterable[float]] = ..., initial_covariance: _Optional[_Iterable[float]] = ...) -> None: ...

class StructuredHinge(_message.Message):
    __slots__ = ("transition",)
    TRANSITION_FIELD_NUMBER: _ClassVar[int]
    transition: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, transition: _Optional[_Iterable[float]] = ...) -> None: ...

class Ctc(_message.Message):
    __slots__ = ("blank", "zero_infinity", "from_log_probabilities")
    BLANK_FIELD_NUMBER: _ClassVar[int]
    ZERO_INFINITY_FIELD_NUMBER: _ClassVar[int]
    FROM_LOG_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    blank: int
    zero_infinity: bool
    from_log_probabilities: bool
    def __init__(self, blank: _Optional[int] = ..., zero_infinity: bool = ..., from_log_probabilities: bool = ...) -> None: ...

class WeightedSum(_message.Message):
    __slots__ = ("terms",)
    TERMS_FIELD_NUMBER: _ClassVar[int]
    terms: _containers.RepeatedCompositeFieldContainer[Term]
    def __init__(self, terms: _Optional[_Iterable[_Union[Term, _Mapping]]] = ...) -> None: ...

class Term(_message.Message):
    __slots__ = ("weight", "loss")
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    weight: float
    loss: Loss
    def __init__(self, weight: _Optional[float] = ..., loss: _Optional[_Union[Loss, _Mapping]] = ...) -> None: ...

class Expression(_message.Message):
    __slots__ = ("text", "parameters", "predictions", "targets")
    class ParametersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    text: str
    parameters: _containers.ScalarMap[str, float]
    predictions: _containers.RepeatedScalarFieldContainer[str]
    targets: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, text: _Optional[str] = ..., parameters: _Optional[_Mapping[str, float]] = ..., predictions: _Optional[_Iterable[str]] = ..., targets: _Optional[_Iterable[str]] = ...) -> None: ...
