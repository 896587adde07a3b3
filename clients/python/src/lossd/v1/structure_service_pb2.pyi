from google.rpc import status_pb2 as _status_pb2
from lossd.v1 import fit_service_pb2 as _fit_service_pb2
from lossd.v1 import options_pb2 as _options_pb2
from lossd.v1 import table_pb2 as _table_pb2
from lossd.v1 import tensor_pb2 as _tensor_pb2
from lossd.v1 import watch_pb2 as _watch_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Trend(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TREND_UNSPECIFIED: _ClassVar[Trend]
    TREND_LINEAR: _ClassVar[Trend]
    TREND_LEVEL: _ClassVar[Trend]

class FilterMethod(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FILTER_METHOD_UNSPECIFIED: _ClassVar[FilterMethod]
    FILTER_METHOD_UNSCENTED: _ClassVar[FilterMethod]
    FILTER_METHOD_EXTENDED: _ClassVar[FilterMethod]
    FILTER_METHOD_SAMPLED: _ClassVar[FilterMethod]
    FILTER_METHOD_PARTICLE: _ClassVar[FilterMethod]
TREND_UNSPECIFIED: Trend
TREND_LINEAR: Trend
TREND_LEVEL: Trend
FILTER_METHOD_UNSPECIFIED: FilterMethod
FILTER_METHOD_UNSCENTED: FilterMethod
FILTER_METHOD_EXTENDED: FilterMethod
FILTER_METHOD_SAMPLED: FilterMethod
FILTER_METHOD_PARTICLE: FilterMethod

class SmoothRequest(_message.Message):
    __slots__ = ("series", "time", "trend", "seasons", "scale", "level_noise", "slope_noise", "min_scale", "delta", "horizon", "coverage", "system", "outlier_threshold", "no_seasons")
    SERIES_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    TREND_FIELD_NUMBER: _ClassVar[int]
    SEASONS_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_NOISE_FIELD_NUMBER: _ClassVar[int]
    SLOPE_NOISE_FIELD_NUMBER: _ClassVar[int]
    MIN_SCALE_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    HORIZON_FIELD_NUMBER: _ClassVar[int]
    COVERAGE_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    NO_SEASONS_FIELD_NUMBER: _ClassVar[int]
    series: _tensor_pb2.Tensor
    time: _tensor_pb2.Tensor
    trend: Trend
    seasons: _containers.RepeatedCompositeFieldContainer[Season]
    scale: float
    level_noise: float
    slope_noise: float
    min_scale: float
    delta: float
    horizon: int
    coverage: float
    system: System
    outlier_threshold: float
    no_seasons: bool
    def __init__(self, series: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., time: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., trend: _Optional[_Union[Trend, str]] = ..., seasons: _Optional[_Iterable[_Union[Season, _Mapping]]] = ..., scale: _Optional[float] = ..., level_noise: _Optional[float] = ..., slope_noise: _Optional[float] = ..., min_scale: _Optional[float] = ..., delta: _Optional[float] = ..., horizon: _Optional[int] = ..., coverage: _Optional[float] = ..., system: _Optional[_Union[System, _Mapping]] = ..., outlier_threshold: _Optional[float] = ..., no_seasons: bool = ...) -> None: ...

class Season(_message.Message):
    __slots__ = ("period", "harmonics")
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    HARMONICS_FIELD_NUMBER: _ClassVar[int]
    period: float
    harmonics: int
    def __init__(self, period: _Optional[float] = ..., harmonics: _Optional[int] = ...) -> None: ...

class System(_message.Message):
    __slots__ = ("transition", "observation", "process_covariance", "initial_mean", "initial_covariance", "observation_variance")
    TRANSITION_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    PROCESS_COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    INITIAL_MEAN_FIELD_NUMBER: _ClassVar[int]
    INITIAL_COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_VARIANCE_FIELD_NUMBER: _ClassVar[int]
    transition: _containers.RepeatedScalarFieldContainer[float]
    observation: _containers.RepeatedScalarFieldContainer[float]
    process_covariance: _containers.RepeatedScalarFieldContainer[float]
    initial_mean: _containers.RepeatedScalarFieldContainer[float]
    initial_covariance: _containers.RepeatedScalarFieldContainer[float]
    observation_variance: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, transition: _Optional[_Iterable[float]] = ..., observation: _Optional[_Iterable[float]] = ..., process_covariance: _Optional[_Iterable[float]] = ..., initial_mean: _Optional[_Iterable[float]] = ..., initial_covariance: _Optional[_Iterable[float]] = ..., observation_variance: _Optional[_Iterable[float]] = ...) -> None: ...

class SmoothResponse(_message.Message):
    __slots__ = ("fitted", "trend", "seasonal", "states", "scale", "level_noise", "slope_noise", "outliers", "outlier_scores", "outlier_threshold", "shifts", "forecast", "forecast_interval", "objective", "forecast_time", "seasons", "transient", "power")
    FITTED_FIELD_NUMBER: _ClassVar[int]
    TREND_FIELD_NUMBER: _ClassVar[int]
    SEASONAL_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_NOISE_FIELD_NUMBER: _ClassVar[int]
    SLOPE_NOISE_FIELD_NUMBER: _ClassVar[int]
    OUTLIERS_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_SCORES_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    SHIFTS_FIELD_NUMBER: _ClassVar[int]
    FORECAST_FIELD_NUMBER: _ClassVar[int]
    FORECAST_INTERVAL_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    FORECAST_TIME_FIELD_NUMBER: _ClassVar[int]
    SEASONS_FIELD_NUMBER: _ClassVar[int]
    TRANSIENT_FIELD_NUMBER: _ClassVar[int]
    POWER_FIELD_NUMBER: _ClassVar[int]
    fitted: _tensor_pb2.Tensor
    trend: _tensor_pb2.Tensor
    seasonal: _tensor_pb2.Tensor
    states: _tensor_pb2.Tensor
    scale: float
    level_noise: float
    slope_noise: float
    outliers: _containers.RepeatedScalarFieldContainer[int]
    outlier_scores: _tensor_pb2.Tensor
    outlier_threshold: float
    shifts: _containers.RepeatedScalarFieldContainer[int]
    forecast: _tensor_pb2.Tensor
    forecast_interval: _fit_service_pb2.Interval
    objective: float
    forecast_time: _tensor_pb2.Tensor
    seasons: _containers.RepeatedCompositeFieldContainer[Season]
    transient: _tensor_pb2.Tensor
    power: float
    def __init__(self, fitted: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., trend: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., seasonal: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., states: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., scale: _Optional[float] = ..., level_noise: _Optional[float] = ..., slope_noise: _Optional[float] = ..., outliers: _Optional[_Iterable[int]] = ..., outlier_scores: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., outlier_threshold: _Optional[float] = ..., shifts: _Optional[_Iterable[int]] = ..., forecast: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., forecast_interval: _Optional[_Union[_fit_service_pb2.Interval, _Mapping]] = ..., objective: _Optional[float] = ..., forecast_time: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., seasons: _Optional[_Iterable[_Union[Season, _Mapping]]] = ..., transient: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., power: _Optional[float] = ...) -> None: ...

class SmoothBatchRequest(_message.Message):
    __slots__ = ("requests", "common")
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    COMMON_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[SmoothRequest]
    common: SmoothRequest
    def __init__(self, requests: _Optional[_Iterable[_Union[SmoothRequest, _Mapping]]] = ..., common: _Optional[_Union[SmoothRequest, _Mapping]] = ...) -> None: ...

class SmoothBatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[SmoothResult]
    def __init__(self, results: _Optional[_Iterable[_Union[SmoothResult, _Mapping]]] = ...) -> None: ...

class SmoothResult(_message.Message):
    __slots__ = ("response", "error")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    response: SmoothResponse
    error: _status_pb2.Status
    def __init__(self, response: _Optional[_Union[SmoothResponse, _Mapping]] = ..., error: _Optional[_Union[_status_pb2.Status, _Mapping]] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("series", "time", "seasons", "state", "direction", "min_change", "sensitivity")
    SERIES_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    SEASONS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    MIN_CHANGE_FIELD_NUMBER: _ClassVar[int]
    SENSITIVITY_FIELD_NUMBER: _ClassVar[int]
    series: _tensor_pb2.Tensor
    time: _tensor_pb2.Tensor
    seasons: _containers.RepeatedCompositeFieldContainer[Season]
    state: _watch_pb2.WatchState
    direction: _watch_pb2.Direction
    min_change: float
    sensitivity: float
    def __init__(self, series: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., time: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., seasons: _Optional[_Iterable[_Union[Season, _Mapping]]] = ..., state: _Optional[_Union[_watch_pb2.WatchState, _Mapping]] = ..., direction: _Optional[_Union[_watch_pb2.Direction, str]] = ..., min_change: _Optional[float] = ..., sensitivity: _Optional[float] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("expected", "interval", "alarms", "events", "state", "warmup", "skipped", "seasons")
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    ALARMS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    WARMUP_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    SEASONS_FIELD_NUMBER: _ClassVar[int]
    expected: _tensor_pb2.Tensor
    interval: _fit_service_pb2.Interval
    alarms: _containers.RepeatedScalarFieldContainer[int]
    events: _containers.RepeatedCompositeFieldContainer[_watch_pb2.Event]
    state: _watch_pb2.WatchState
    warmup: _containers.RepeatedScalarFieldContainer[int]
    skipped: _containers.RepeatedScalarFieldContainer[int]
    seasons: _containers.RepeatedCompositeFieldContainer[Season]
    def __init__(self, expected: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., interval: _Optional[_Union[_fit_service_pb2.Interval, _Mapping]] = ..., alarms: _Optional[_Iterable[int]] = ..., events: _Optional[_Iterable[_Union[_watch_pb2.Event, _Mapping]]] = ..., state: _Optional[_Union[_watch_pb2.WatchState, _Mapping]] = ..., warmup: _Optional[_Iterable[int]] = ..., skipped: _Optional[_Iterable[int]] = ..., seasons: _Optional[_Iterable[_Union[Season, _Mapping]]] = ...) -> None: ...

class WatchBatchRequest(_message.Message):
    __slots__ = ("requests", "common")
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    COMMON_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[WatchRequest]
    common: WatchRequest
    def __init__(self, requests: _Optional[_Iterable[_Union[WatchRequest, _Mapping]]] = ..., common: _Optional[_Union[WatchRequest, _Mapping]] = ...) -> None: ...

class WatchBatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[WatchResult]
    def __init__(self, results: _Optional[_Iterable[_Union[WatchResult, _Mapping]]] = ...) -> None: ...

class WatchResult(_message.Message):
    __slots__ = ("response", "error")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    response: WatchResponse
    error: _status_pb2.Status
    def __init__(self, response: _Optional[_Union[WatchResponse, _Mapping]] = ..., error: _Optional[_Union[_status_pb2.Status, _Mapping]] = ...) -> None: ...

class FilterRequest(_message.Message):
    __slots__ = ("series", "states", "transition", "observation", "process_covariance", "observation_covariance", "initial_mean", "initial_covariance", "parameters", "inputs", "method", "particles", "seed", "gradient", "vector", "delta", "outlier_threshold", "covariances")
    SERIES_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    TRANSITION_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    PROCESS_COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    INITIAL_MEAN_FIELD_NUMBER: _ClassVar[int]
    INITIAL_COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    PARTICLES_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    COVARIANCES_FIELD_NUMBER: _ClassVar[int]
    series: _tensor_pb2.Tensor
    states: _containers.RepeatedScalarFieldContainer[str]
    transition: _containers.RepeatedScalarFieldContainer[str]
    observation: _containers.RepeatedScalarFieldContainer[str]
    process_covariance: _containers.RepeatedScalarFieldContainer[str]
    observation_covariance: _containers.RepeatedScalarFieldContainer[str]
    initial_mean: _containers.RepeatedScalarFieldContainer[float]
    initial_covariance: _containers.RepeatedScalarFieldContainer[float]
    parameters: _containers.RepeatedCompositeFieldContainer[FilterParameter]
    inputs: _table_pb2.Table
    method: FilterMethod
    particles: int
    seed: int
    gradient: bool
    vector: _tensor_pb2.Tensor
    delta: float
    outlier_threshold: float
    covariances: bool
    def __init__(self, series: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., states: _Optional[_Iterable[str]] = ..., transition: _Optional[_Iterable[str]] = ..., observation: _Optional[_Iterable[str]] = ..., process_covariance: _Optional[_Iterable[str]] = ..., observation_covariance: _Optional[_Iterable[str]] = ..., initial_mean: _Optional[_Iterable[float]] = ..., initial_covariance: _Optional[_Iterable[float]] = ..., parameters: _Optional[_Iterable[_Union[FilterParameter, _Mapping]]] = ..., inputs: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., method: _Optional[_Union[FilterMethod, str]] = ..., particles: _Optional[int] = ..., seed: _Optional[int] = ..., gradient: bool = ..., vector: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., delta: _Optional[float] = ..., outlier_threshold: _Optional[float] = ..., covariances: bool = ...) -> None: ...

class FilterParameter(_message.Message):
    __slots__ = ("name", "value", "estimate", "lower", "upper")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: float
    estimate: bool
    lower: float
    upper: float
    def __init__(self, name: _Optional[str] = ..., value: _Optional[float] = ..., estimate: bool = ..., lower: _Optional[float] = ..., upper: _Optional[float] = ...) -> None: ...

class FilterResponse(_message.Message):
    __slots__ = ("states", "deviations", "covariances", "loss", "parameter_gradient", "input_gradient", "estimates", "outliers", "outlier_scores", "outlier_threshold", "warnings")
    STATES_FIELD_NUMBER: _ClassVar[int]
    DEVIATIONS_FIELD_NUMBER: _ClassVar[int]
    COVARIANCES_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    PARAMETER_GRADIENT_FIELD_NUMBER: _ClassVar[int]
    INPUT_GRADIENT_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    OUTLIERS_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_SCORES_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    states: _tensor_pb2.Tensor
    deviations: _tensor_pb2.Tensor
    covariances: _tensor_pb2.Tensor
    loss: float
    parameter_gradient: _tensor_pb2.Tensor
    input_gradient: _tensor_pb2.Tensor
    estimates: _containers.RepeatedCompositeFieldContainer[ParameterEstimate]
    outliers: _containers.RepeatedScalarFieldContainer[int]
    outlier_scores: _tensor_pb2.Tensor
    outlier_threshold: float
    warnings: _containers.RepeatedCompositeFieldContainer[_fit_service_pb2.Warning]
    def __init__(self, states: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., deviations: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., covariances: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., loss: _Optional[float] = ..., parameter_gradient: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., input_gradient: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., estimates: _Optional[_Iterable[_Union[ParameterEstimate, _Mapping]]] = ..., outliers: _Optional[_Iterable[int]] = ..., outlier_scores: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., outlier_threshold: _Optional[float] = ..., warnings: _Optional[_Iterable[_Union[_fit_service_pb2.Warning, _Mapping]]] = ...) -> None: ...

class ParameterEstimate(_message.Message):
    __slots__ = ("name", "value", "standard_error")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    STANDARD_ERROR_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: float
    standard_error: float
    def __init__(self, name: _Optional[str] = ..., value: _Optional[float] = ..., standard_error: _Optional[float] = ...) -> None: ...

class CompleteRequest(_message.Message):
    __slots__ = ("shape", "rows", "columns", "values", "query_rows", "query_columns", "penalty", "delta", "smoothed_rank", "step", "max_rank", "seed", "outlier_threshold")
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    QUERY_ROWS_FIELD_NUMBER: _ClassVar[int]
    QUERY_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    PENALTY_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    SMOOTHED_RANK_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    MAX_RANK_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    rows: _tensor_pb2.Tensor
    columns: _tensor_pb2.Tensor
    values: _tensor_pb2.Tensor
    query_rows: _tensor_pb2.Tensor
    query_columns: _tensor_pb2.Tensor
    penalty: float
    delta: float
    smoothed_rank: bool
    step: float
    max_rank: int
    seed: int
    outlier_threshold: float
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., rows: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., columns: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., values: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., query_rows: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., query_columns: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., penalty: _Optional[float] = ..., delta: _Optional[float] = ..., smoothed_rank: bool = ..., step: _Optional[float] = ..., max_rank: _Optional[int] = ..., seed: _Optional[int] = ..., outlier_threshold: _Optional[float] = ...) -> None: ...

class CompleteResponse(_message.Message):
    __slots__ = ("offset", "left", "right", "rank", "predictions", "outliers", "penalty", "delta", "width", "objective", "outlier_threshold", "units")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    OUTLIERS_FIELD_NUMBER: _ClassVar[int]
    PENALTY_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    UNITS_FIELD_NUMBER: _ClassVar[int]
    offset: float
    left: _tensor_pb2.Tensor
    right: _tensor_pb2.Tensor
    rank: int
    predictions: _tensor_pb2.Tensor
    outliers: _containers.RepeatedScalarFieldContainer[int]
    penalty: float
    delta: float
    width: float
    objective: float
    outlier_threshold: float
    units: _tensor_pb2.Tensor
    def __init__(self, offset: _Optional[float] = ..., left: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., right: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., rank: _Optional[int] = ..., predictions: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., outliers: _Optional[_Iterable[int]] = ..., penalty: _Optional[float] = ..., delta: _Optional[float] = ..., width: _Optional[float] = ..., objective: _Optional[float] = ..., outlier_threshold: _Optional[float] = ..., units: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class BarycenterRequest(_message.Message):
    __slots__ = ("series", "weight", "length", "gamma", "divergence", "band")
    SERIES_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    DIVERGENCE_FIELD_NUMBER: _ClassVar[int]
    BAND_FIELD_NUMBER: _ClassVar[int]
    series: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.Tensor]
    weight: _tensor_pb2.Tensor
    length: int
    gamma: float
    divergence: bool
    band: int
    def __init__(self, series: _Optional[_Iterable[_Union[_tensor_pb2.Tensor, _Mapping]]] = ..., weight: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., length: _Optional[int] = ..., gamma: _Optional[float] = ..., divergence: bool = ..., band: _Optional[int] = ...) -> None: ...

class BarycenterResponse(_message.Message):
    __slots__ = ("barycenter", "gamma", "objective")
    BARYCENTER_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    barycenter: _tensor_pb2.Tensor
    gamma: float
    objective: float
    def __init__(self, barycenter: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., gamma: _Optional[float] = ..., objective: _Optional[float] = ...) -> None: ...

class CenterRequest(_message.Message):
    __slots__ = ("data", "geometric_median", "l1", "seed", "outlier_threshold")
    DATA_FIELD_NUMBER: _ClassVar[int]
    GEOMETRIC_MEDIAN_FIELD_NUMBER: _ClassVar[int]
    L1_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    data: _tensor_pb2.Tensor
    geometric_median: bool
    l1: float
    seed: int
    outlier_threshold: float
    def __init__(self, data: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., geometric_median: bool = ..., l1: _Optional[float] = ..., seed: _Optional[int] = ..., outlier_threshold: _Optional[float] = ...) -> None: ...

class CenterResponse(_message.Message):
    __slots__ = ("center", "covariance", "distances", "outliers", "precision", "edges", "objective", "outlier_threshold")
    CENTER_FIELD_NUMBER: _ClassVar[int]
    COVARIANCE_FIELD_NUMBER: _ClassVar[int]
    DISTANCES_FIELD_NUMBER: _ClassVar[int]
    OUTLIERS_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    OUTLIER_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    center: _tensor_pb2.Tensor
    covariance: _tensor_pb2.Tensor
    distances: _tensor_pb2.Tensor
    outliers: _containers.RepeatedScalarFieldContainer[int]
    precision: _tensor_pb2.Tensor
    edges: _containers.RepeatedCompositeFieldContainer[Edge]
    objective: float
    outlier_threshold: float
    def __init__(self, center: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., covariance: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., distances: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., outliers: _Optional[_Iterable[int]] = ..., precision: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., edges: _Optional[_Iterable[_Union[Edge, _Mapping]]] = ..., objective: _Optional[float] = ..., outlier_threshold: _Optional[float] = ...) -> None: ...

class Edge(_message.Message):
    __slots__ = ("first", "second", "partial_correlation")
    FIRST_FIELD_NUMBER: _ClassVar[int]
    SECOND_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_CORRELATION_FIELD_NUMBER: _ClassVar[int]
    first: int
    second: int
    partial_correlation: float
    def __init__(self, first: _Optional[int] = ..., second: _Optional[int] = ..., partial_correlation: _Optional[float] = ...) -> None: ...
