from google.rpc import status_pb2 as _status_pb2
from lossd.v1 import loss_pb2 as _loss_pb2
from lossd.v1 import model_pb2 as _model_pb2
from lossd.v1 import options_pb2 as _options_pb2
from lossd.v1 import table_pb2 as _table_pb2
from lossd.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class WeightKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    WEIGHT_KIND_UNSPECIFIED: _ClassVar[WeightKind]
    WEIGHT_KIND_COUNTS: _ClassVar[WeightKind]
    WEIGHT_KIND_SAMPLING: _ClassVar[WeightKind]

class Inference(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    INFERENCE_UNSPECIFIED: _ClassVar[Inference]
    INFERENCE_AUTOCORRELATED: _ClassVar[Inference]
    INFERENCE_ASYMPTOTIC: _ClassVar[Inference]

class Scale(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCALE_UNSPECIFIED: _ClassVar[Scale]
    SCALE_MAD: _ClassVar[Scale]
    SCALE_JOINT: _ClassVar[Scale]

class Rule(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RULE_UNSPECIFIED: _ClassVar[Rule]
    RULE_MINIMUM: _ClassVar[Rule]
    RULE_ONE_STANDARD_ERROR: _ClassVar[Rule]

class Family(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FAMILY_UNSPECIFIED: _ClassVar[Family]
    FAMILY_POISSON: _ClassVar[Family]
    FAMILY_BINOMIAL: _ClassVar[Family]
    FAMILY_GAMMA: _ClassVar[Family]
    FAMILY_PROBIT: _ClassVar[Family]
    FAMILY_NEGATIVE_BINOMIAL: _ClassVar[Family]
    FAMILY_GAUSSIAN: _ClassVar[Family]
    FAMILY_STUDENT: _ClassVar[Family]

class SubsetSearch(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SUBSET_SEARCH_UNSPECIFIED: _ClassVar[SubsetSearch]
    SUBSET_SEARCH_EXACT: _ClassVar[SubsetSearch]
    SUBSET_SEARCH_LOCAL: _ClassVar[SubsetSearch]
WEIGHT_KIND_UNSPECIFIED: WeightKind
WEIGHT_KIND_COUNTS: WeightKind
WEIGHT_KIND_SAMPLING: WeightKind
INFERENCE_UNSPECIFIED: Inference
INFERENCE_AUTOCORRELATED: Inference
INFERENCE_ASYMPTOTIC: Inference
SCALE_UNSPECIFIED: Scale
SCALE_MAD: Scale
SCALE_JOINT: Scale
RULE_UNSPECIFIED: Rule
RULE_MINIMUM: Rule
RULE_ONE_STANDARD_ERROR: Rule
FAMILY_UNSPECIFIED: Family
FAMILY_POISSON: Family
FAMILY_BINOMIAL: Family
FAMILY_GAMMA: Family
FAMILY_PROBIT: Family
FAMILY_NEGATIVE_BINOMIAL: Family
FAMILY_GAUSSIAN: Family
FAMILY_STUDENT: Family
SUBSET_SEARCH_UNSPECIFIED: SubsetSearch
SUBSET_SEARCH_EXACT: SubsetSearch
SUBSET_SEARCH_LOCAL: SubsetSearch

class FitRequest(_message.Message):
    __slots__ = ("features", "target", "weight", "precision", "no_intercept", "skip_missing", "diagnostics", "seed", "max_iterations", "mm", "m", "quantile", "penalized", "isotonic", "glm", "curve", "bayes", "inference", "cluster", "outlier_threshold", "min_scale", "table", "formula", "offset", "feature_names", "level", "trials", "weight_kind", "sparse_features")
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    NO_INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    SKIP_MISSING_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    MAX_ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    MM_FIELD_NUMBER: _ClassVar[int]
    M_FIELD_NUMBER: _ClassVar[int]
    QUANTILE_FIELD_NUMBER: _ClassVar[int]
    PENALIZED_FIELD_NUMBER: _ClassVar[int]
    ISOTONIC_FIELD_NUMBER: _ClassVar[int]
    GLM_FIELD_NUMBER: _ClassVar[int]
    CURVE_FIELD_NUMBER: _ClassVar[int]
    BAYES_FIELD_NUMBER: _ClassVar[int]
    INFERENCE_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    MIN_SCALE_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    FORMULA_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    FEATURE_NAMES_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_KIND_FIELD_NUMBER: _ClassVar[int]
    SPARSE_FEATURES_FIELD_NUMBER: _ClassVar[int]
    features: _tensor_pb2.Tensor
    target: _tensor_pb2.Tensor
    weight: _tensor_pb2.Tensor
    precision: _tensor_pb2.Tensor
    no_intercept: bool
    skip_missing: bool
    diagnostics: bool
    seed: int
    max_iterations: int
    mm: MmEstimator
    m: MEstimator
    quantile: QuantileEstimator
    penalized: PenalizedEstimator
    isotonic: IsotonicEstimator
    glm: GlmEstimator
    curve: CurveEstimator
    bayes: BayesEstimator
    inference: Inference
    cluster: _tensor_pb2.Tensor
    outlier_threshold: float
    min_scale: float
    table: _table_pb2.Table
    formula: str
    offset: _tensor_pb2.Tensor
    feature_names: _containers.RepeatedScalarFieldContainer[str]
    level: float
    trials: _tensor_pb2.Tensor
    weight_kind: WeightKind
    sparse_features: _tensor_pb2.SparseMatrix
    def __init__(self, features: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., target: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., weight: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., precision: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., no_intercept: bool = ..., skip_missing: bool = ..., diagnostics: bool = ..., seed: _Optional[int] = ..., max_iterations: _Optional[int] = ..., mm: _Optional[_Union[MmEstimator, _Mapping]] = ..., m: _Optional[_Union[MEstimator, _Mapping]] = ..., quantile: _Optional[_Union[QuantileEstimator, _Mapping]] = ..., penalized: _Optional[_Union[PenalizedEstimator, _Mapping]] = ..., isotonic: _Optional[_Union[IsotonicEstimator, _Mapping]] = ..., glm: _Optional[_Union[GlmEstimator, _Mapping]] = ..., curve: _Optional[_Union[CurveEstimator, _Mapping]] = ..., bayes: _Optional[_Union[BayesEstimator, _Mapping]] = ..., inference: _Optional[_Union[Inference, str]] = ..., cluster: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., outlier_threshold: _Optional[float] = ..., min_scale: _Optional[float] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., formula: _Optional[str] = ..., offset: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., feature_names: _Optional[_Iterable[str]] = ..., level: _Optional[float] = ..., trials: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., weight_kind: _Optional[_Union[WeightKind, str]] = ..., sparse_features: _Optional[_Union[_tensor_pb2.SparseMatrix, _Mapping]] = ...) -> None: ...

class MmEstimator(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class MEstimator(_message.Message):
    __slots__ = ("loss", "scale", "efficiency")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    EFFICIENCY_FIELD_NUMBER: _ClassVar[int]
    loss: _loss_pb2.Loss
    scale: Scale
    efficiency: float
    def __init__(self, loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ..., scale: _Optional[_Union[Scale, str]] = ..., efficiency: _Optional[float] = ...) -> None: ...

class QuantileEstimator(_message.Message):
    __slots__ = ("tau", "taus")
    TAU_FIELD_NUMBER: _ClassVar[int]
    TAUS_FIELD_NUMBER: _ClassVar[int]
    tau: float
    taus: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, tau: _Optional[float] = ..., taus: _Optional[_Iterable[float]] = ...) -> None: ...

class PenalizedEstimator(_message.Message):
    __slots__ = ("loss", "l1", "l2", "max_nonzero", "standardize", "cross_validation", "tolerance")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    L1_FIELD_NUMBER: _ClassVar[int]
    L2_FIELD_NUMBER: _ClassVar[int]
    MAX_NONZERO_FIELD_NUMBER: _ClassVar[int]
    STANDARDIZE_FIELD_NUMBER: _ClassVar[int]
    CROSS_VALIDATION_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    loss: _loss_pb2.Loss
    l1: float
    l2: float
    max_nonzero: int
    standardize: bool
    cross_validation: CrossValidation
    tolerance: float
    def __init__(self, loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ..., l1: _Optional[float] = ..., l2: _Optional[float] = ..., max_nonzero: _Optional[int] = ..., standardize: bool = ..., cross_validation: _Optional[_Union[CrossValidation, _Mapping]] = ..., tolerance: _Optional[float] = ...) -> None: ...

class CrossValidation(_message.Message):
    __slots__ = ("l1_ratio", "penalties", "folds", "fold", "rule")
    L1_RATIO_FIELD_NUMBER: _ClassVar[int]
    PENALTIES_FIELD_NUMBER: _ClassVar[int]
    FOLDS_FIELD_NUMBER: _ClassVar[int]
    FOLD_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    l1_ratio: float
    penalties: _containers.RepeatedScalarFieldContainer[float]
    folds: int
    fold: _tensor_pb2.Tensor
    rule: Rule
    def __init__(self, l1_ratio: _Optional[float] = ..., penalties: _Optional[_Iterable[float]] = ..., folds: _Optional[int] = ..., fold: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., rule: _Optional[_Union[Rule, str]] = ...) -> None: ...

class GlmEstimator(_message.Message):
    __slots__ = ("family", "delta")
    FAMILY_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    family: Family
    delta: float
    def __init__(self, family: _Optional[_Union[Family, str]] = ..., delta: _Optional[float] = ...) -> None: ...

class BayesEstimator(_message.Message):
    __slots__ = ("family", "chains", "draws", "prior_scale", "warmup", "target_acceptance")
    FAMILY_FIELD_NUMBER: _ClassVar[int]
    CHAINS_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    PRIOR_SCALE_FIELD_NUMBER: _ClassVar[int]
    WARMUP_FIELD_NUMBER: _ClassVar[int]
    TARGET_ACCEPTANCE_FIELD_NUMBER: _ClassVar[int]
    family: Family
    chains: int
    draws: int
    prior_scale: float
    warmup: int
    target_acceptance: float
    def __init__(self, family: _Optional[_Union[Family, str]] = ..., chains: _Optional[int] = ..., draws: _Optional[int] = ..., prior_scale: _Optional[float] = ..., warmup: _Optional[int] = ..., target_acceptance: _Optional[float] = ...) -> None: ...

class CurveEstimator(_message.Message):
    __slots__ = ("start", "lower", "upper", "loss")
    class StartEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class LowerEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class UpperEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    START_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    start: _containers.ScalarMap[str, float]
    lower: _containers.ScalarMap[str, float]
    upper: _containers.ScalarMap[str, float]
    loss: _loss_pb2.Loss
    def __init__(self, start: _Optional[_Mapping[str, float]] = ..., lower: _Optional[_Mapping[str, float]] = ..., upper: _Optional[_Mapping[str, float]] = ..., loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ...) -> None: ...

class IsotonicEstimator(_message.Message):
    __slots__ = ("loss", "decreasing")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    DECREASING_FIELD_NUMBER: _ClassVar[int]
    loss: _loss_pb2.Loss
    decreasing: bool
    def __init__(self, loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ..., decreasing: bool = ...) -> None: ...

class FitResponse(_message.Message):
    __slots__ = ("model", "scale", "standard_errors", "objective", "outliers", "exact_fit", "iterations", "converged", "fitted", "residuals", "robust_weights", "skipped_rows", "covariance", "r_squared", "subset_search", "outlier_threshold", "outlier_scores", "warnings", "summary", "tests", "row_count", "method", "level", "quantiles", "path", "loss", "dispersion", "estimand", "duality_gap", "components", "clustered_by", "sampling", "draws")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    STANDARD_ERRORS_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    OUTLIERS_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIT_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    CONVERGED_FIELD_NUMBER: _ClassVar[int]
    FITTED_FIELD_NUMBER: _ClassVar[int]
    RESIDUALS_FIELD_NUMBER: _ClassVar[int]
    ROBUST_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_ROWS_FIELD_NUMBER: _ClassVar[int]
    COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    R_SQUARED_FIELD_NUMBER: _ClassVar[int]
    SUBSET_SEARCH_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_SCORES_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    TESTS_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    DISPERSION_FIELD_NUMBER: _ClassVar[int]
    ESTIMAND_FIELD_NUMBER: _ClassVar[int]
    DUALITY_GAP_FIELD_NUMBER: _ClassVar[int]
    COMPONENTS_FIELD_NUMBER: _ClassVar[int]
    CLUSTERED_BY_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    model: _model_pb2.Model
    scale: float
    standard_errors: _containers.RepeatedScalarFieldContainer[float]
    objective: float
    outliers: _containers.RepeatedScalarFieldContainer[int]
    exact_fit: bool
    iterations: int
    converged: bool
    fitted: _tensor_pb2.Tensor
    residuals: _tensor_pb2.Tensor
    robust_weights: _tensor_pb2.Tensor
    skipped_rows: _containers.RepeatedScalarFieldContainer[int]
    covariance: _tensor_pb2.Tensor
    r_squared: float
    subset_search: SubsetSearch
    outlier_threshold: float
    outlier_scores: _tensor_pb2.Tensor
    warnings: _containers.RepeatedCompositeFieldContainer[Warning]
    summary: _containers.RepeatedCompositeFieldContainer[Coefficient]
    tests: _containers.RepeatedCompositeFieldContainer[TermTest]
    row_count: int
    method: str
    level: float
    quantiles: _containers.RepeatedCompositeFieldContainer[FitResponse]
    path: Path
    loss: _loss_pb2.Loss
    dispersion: float
    estimand: str
    duality_gap: float
    components: _containers.RepeatedCompositeFieldContainer[Component]
    clustered_by: str
    sampling: Sampling
    draws: _tensor_pb2.Tensor
    def __init__(self, model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ..., scale: _Optional[float] = ..., standard_errors: _Optional[_Iterable[float]] = ..., objective: _Optional[float] = ..., outliers: _Optional[_Iterable[int]] = ..., exact_fit: bool = ..., iterations: _Optional[int] = ..., converged: bool = ..., fitted: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., residuals: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., robust_weights: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., skipped_rows: _Optional[_Iterable[int]] = ..., covariance: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., r_squared: _Optional[float] = ..., subset_search: _Optional[_Union[SubsetSearch, str]] = ..., outlier_threshold: _Optional[float] = ..., outlier_scores: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., warnings: _Optional[_Iterable[_Union[Warning, _Mapping]]] = ..., summary: _Optional[_Iterable[_Union[Coefficient, _Mapping]]] = ..., tests: _Optional[_Iterable[_Union[TermTest, _Mapping]]] = ..., row_count: _Optional[int] = ..., method: _Optional[str] = ..., level: _Optional[float] = ..., quantiles: _Optional[_Iterable[_Union[FitResponse, _Mapping]]] = ..., path: _Optional[_Union[Path, _Mapping]] = ..., loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ..., dispersion: _Optional[float] = ..., estimand: _Optional[str] = ..., duality_gap: _Optional[float] = ..., components: _Optional[_Iterable[_Union[Component, _Mapping]]] = ..., clustered_by: _Optional[str] = ..., sampling: _Optional[_Union[Sampling, _Mapping]] = ..., draws: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Sampling(_message.Message):
    __slots__ = ("chains", "draws", "divergences", "parameters")
    CHAINS_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    DIVERGENCES_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    chains: int
    draws: int
    divergences: _containers.RepeatedScalarFieldContainer[int]
    parameters: _containers.RepeatedCompositeFieldContainer[Coefficient]
    def __init__(self, chains: _Optional[int] = ..., draws: _Optional[int] = ..., divergences: _Optional[_Iterable[int]] = ..., parameters: _Optional[_Iterable[_Union[Coefficient, _Mapping]]] = ...) -> None: ...

class Component(_message.Message):
    __slots__ = ("term", "deviation", "degrees_of_freedom", "levels")
    TERM_FIELD_NUMBER: _ClassVar[int]
    DEVIATION_FIELD_NUMBER: _ClassVar[int]
    DEGREES_OF_FREEDOM_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    term: str
    deviation: float
    degrees_of_freedom: float
    levels: int
    def __init__(self, term: _Optional[str] = ..., deviation: _Optional[float] = ..., degrees_of_freedom: _Optional[float] = ..., levels: _Optional[int] = ...) -> None: ...

class Path(_message.Message):
    __slots__ = ("penalties", "intercepts", "coefficients", "validation_loss", "validation_error", "chosen")
    PENALTIES_FIELD_NUMBER: _ClassVar[int]
    INTERCEPTS_FIELD_NUMBER: _ClassVar[int]
    COEFFICIENTS_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_LOSS_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_ERROR_FIELD_NUMBER: _ClassVar[int]
    CHOSEN_FIELD_NUMBER: _ClassVar[int]
    penalties: _containers.RepeatedScalarFieldContainer[float]
    intercepts: _containers.RepeatedScalarFieldContainer[float]
    coefficients: _tensor_pb2.Tensor
    validation_loss: _containers.RepeatedScalarFieldContainer[float]
    validation_error: _containers.RepeatedScalarFieldContainer[float]
    chosen: int
    def __init__(self, penalties: _Optional[_Iterable[float]] = ..., intercepts: _Optional[_Iterable[float]] = ..., coefficients: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., validation_loss: _Optional[_Iterable[float]] = ..., validation_error: _Optional[_Iterable[float]] = ..., chosen: _Optional[int] = ...) -> None: ...

class Coefficient(_message.Message):
    __slots__ = ("name", "estimate", "standard_error", "lower", "upper", "p_value", "r_hat", "effective_size", "tail_effective_size")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    STANDARD_ERROR_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    P_VALUE_FIELD_NUMBER: _ClassVar[int]
    R_HAT_FIELD_NUMBER: _ClassVar[int]
    EFFECTIVE_SIZE_FIELD_NUMBER: _ClassVar[int]
    TAIL_EFFECTIVE_SIZE_FIELD_NUMBER: _ClassVar[int]
    name: str
    estimate: float
    standard_error: float
    lower: float
    upper: float
    p_value: float
    r_hat: float
    effective_size: float
    tail_effective_size: float
    def __init__(self, name: _Optional[str] = ..., estimate: _Optional[float] = ..., standard_error: _Optional[float] = ..., lower: _Optional[float] = ..., upper: _Optional[float] = ..., p_value: _Optional[float] = ..., r_hat: _Optional[float] = ..., effective_size: _Optional[float] = ..., tail_effective_size: _Optional[float] = ...) -> None: ...

class TermTest(_message.Message):
    __slots__ = ("term", "statistic", "degrees_of_freedom", "p_value")
    TERM_FIELD_NUMBER: _ClassVar[int]
    STATISTIC_FIELD_NUMBER: _ClassVar[int]
    DEGREES_OF_FREEDOM_FIELD_NUMBER: _ClassVar[int]
    P_VALUE_FIELD_NUMBER: _ClassVar[int]
    term: str
    statistic: float
    degrees_of_freedom: int
    p_value: float
    def __init__(self, term: _Optional[str] = ..., statistic: _Optional[float] = ..., degrees_of_freedom: _Optional[int] = ..., p_value: _Optional[float] = ...) -> None: ...

class Warning(_message.Message):
    __slots__ = ("reason", "message", "rows", "setting")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SETTING_FIELD_NUMBER: _ClassVar[int]
    reason: str
    message: str
    rows: _containers.RepeatedScalarFieldContainer[int]
    setting: str
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ..., rows: _Optional[_Iterable[int]] = ..., setting: _Optional[str] = ...) -> None: ...

class FitBatchRequest(_message.Message):
    __slots__ = ("requests", "common")
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    COMMON_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[FitRequest]
    common: FitRequest
    def __init__(self, requests: _Optional[_Iterable[_Union[FitRequest, _Mapping]]] = ..., common: _Optional[_Union[FitRequest, _Mapping]] = ...) -> None: ...

class FitBatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[FitResult]
    def __init__(self, results: _Optional[_Iterable[_Union[FitResult, _Mapping]]] = ...) -> None: ...

class FitResult(_message.Message):
    __slots__ = ("response", "error")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    response: FitResponse
    error: _status_pb2.Status
    def __init__(self, response: _Optional[_Union[FitResponse, _Mapping]] = ..., error: _Optional[_Union[_status_pb2.Status, _Mapping]] = ...) -> None: ...

class FitStreamRequest(_message.Message):
    __slots__ = ("header", "chunk")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    header: FitHeader
    chunk: FitChunk
    def __init__(self, header: _Optional[_Union[FitHeader, _Mapping]] = ..., chunk: _Optional[_Union[FitChunk, _Mapping]] = ...) -> None: ...

class FitHeader(_message.Message):
    __slots__ = ("rows", "request")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    rows: int
    request: FitRequest
    def __init__(self, rows: _Optional[int] = ..., request: _Optional[_Union[FitRequest, _Mapping]] = ...) -> None: ...

class FitChunk(_message.Message):
    __slots__ = ("features", "target", "weight", "precision", "cluster", "table", "offset", "trials", "sparse_features")
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    SPARSE_FEATURES_FIELD_NUMBER: _ClassVar[int]
    features: _tensor_pb2.Tensor
    target: _tensor_pb2.Tensor
    weight: _tensor_pb2.Tensor
    precision: _tensor_pb2.Tensor
    cluster: _tensor_pb2.Tensor
    table: _table_pb2.Table
    offset: _tensor_pb2.Tensor
    trials: _tensor_pb2.Tensor
    sparse_features: _tensor_pb2.SparseMatrix
    def __init__(self, features: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., target: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., weight: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., precision: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., cluster: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., offset: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., trials: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., sparse_features: _Optional[_Union[_tensor_pb2.SparseMatrix, _Mapping]] = ...) -> None: ...

class FitStreamResponse(_message.Message):
    __slots__ = ("progress", "result")
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    progress: FitProgress
    result: FitResponse
    def __init__(self, progress: _Optional[_Union[FitProgress, _Mapping]] = ..., result: _Optional[_Union[FitResponse, _Mapping]] = ...) -> None: ...

class FitProgress(_message.Message):
    __slots__ = ("rows_received", "iterations")
    ROWS_RECEIVED_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    rows_received: int
    iterations: int
    def __init__(self, rows_received: _Optional[int] = ..., iterations: _Optional[int] = ...) -> None: ...

class PredictRequest(_message.Message):
    __slots__ = ("model", "features", "level", "precision", "no_intervals", "table", "offset", "inverse", "sparse_features", "baseline", "compare")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    NO_INTERVALS_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    INVERSE_FIELD_NUMBER: _ClassVar[int]
    SPARSE_FEATURES_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    COMPARE_FIELD_NUMBER: _ClassVar[int]
    model: _model_pb2.Model
    features: _tensor_pb2.Tensor
    level: float
    precision: _tensor_pb2.Tensor
    no_intervals: bool
    table: _table_pb2.Table
    offset: _tensor_pb2.Tensor
    inverse: _tensor_pb2.Tensor
    sparse_features: _tensor_pb2.SparseMatrix
    baseline: _table_pb2.Table
    compare: str
    def __init__(self, model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ..., features: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., level: _Optional[float] = ..., precision: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., no_intervals: bool = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., offset: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., inverse: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., sparse_features: _Optional[_Union[_tensor_pb2.SparseMatrix, _Mapping]] = ..., baseline: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., compare: _Optional[str] = ...) -> None: ...

class PredictBatchRequest(_message.Message):
    __slots__ = ("requests", "common")
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    COMMON_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[PredictRequest]
    common: PredictRequest
    def __init__(self, requests: _Optional[_Iterable[_Union[PredictRequest, _Mapping]]] = ..., common: _Optional[_Union[PredictRequest, _Mapping]] = ...) -> None: ...

class PredictBatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[PredictResult]
    def __init__(self, results: _Optional[_Iterable[_Union[PredictResult, _Mapping]]] = ...) -> None: ...

class PredictResult(_message.Message):
    __slots__ = ("response", "error")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    response: PredictResponse
    error: _status_pb2.Status
    def __init__(self, response: _Optional[_Union[PredictResponse, _Mapping]] = ..., error: _Optional[_Union[_status_pb2.Status, _Mapping]] = ...) -> None: ...

class PredictResponse(_message.Message):
    __slots__ = ("score", "response", "confidence", "prediction", "score_confidence", "comparisons", "warnings")
    SCORE_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    SCORE_CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    COMPARISONS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    score: _tensor_pb2.Tensor
    response: _tensor_pb2.Tensor
    confidence: Interval
    prediction: Interval
    score_confidence: Interval
    comparisons: _containers.RepeatedCompositeFieldContainer[Comparison]
    warnings: _containers.RepeatedCompositeFieldContainer[Warning]
    def __init__(self, score: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., response: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., confidence: _Optional[_Union[Interval, _Mapping]] = ..., prediction: _Optional[_Union[Interval, _Mapping]] = ..., score_confidence: _Optional[_Union[Interval, _Mapping]] = ..., comparisons: _Optional[_Iterable[_Union[Comparison, _Mapping]]] = ..., warnings: _Optional[_Iterable[_Union[Warning, _Mapping]]] = ...) -> None: ...

class Comparison(_message.Message):
    __slots__ = ("level", "baseline", "estimate", "standard_error", "lower", "upper", "p_value")
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    STANDARD_ERROR_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    P_VALUE_FIELD_NUMBER: _ClassVar[int]
    level: str
    baseline: str
    estimate: float
    standard_error: float
    lower: float
    upper: float
    p_value: float
    def __init__(self, level: _Optional[str] = ..., baseline: _Optional[str] = ..., estimate: _Optional[float] = ..., standard_error: _Optional[float] = ..., lower: _Optional[float] = ..., upper: _Optional[float] = ..., p_value: _Optional[float] = ...) -> None: ...

class Interval(_message.Message):
    __slots__ = ("lower", "upper")
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    lower: _tensor_pb2.Tensor
    upper: _tensor_pb2.Tensor
    def __init__(self, lower: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., upper: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class LinearObjectiveRequest(_message.Message):
    __slots__ = ("loss", "features", "target", "weight", "model")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    loss: _loss_pb2.Loss
    features: _tensor_pb2.Tensor
    target: _tensor_pb2.Tensor
    weight: _tensor_pb2.Tensor
    model: _model_pb2.Model
    def __init__(self, loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ..., features: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., target: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., weight: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ...) -> None: ...

class LinearObjectiveResponse(_message.Message):
    __slots__ = ("loss", "gradient", "hessian", "total_weight")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    HESSIAN_FIELD_NUMBER: _ClassVar[int]
    TOTAL_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    loss: float
    gradient: _tensor_pb2.Tensor
    hessian: _tensor_pb2.Tensor
    total_weight: float
    def __init__(self, loss: _Optional[float] = ..., gradient: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., hessian: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., total_weight: _Optional[float] = ...) -> None: ...
