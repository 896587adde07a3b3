from lossd.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Link(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LINK_UNSPECIFIED: _ClassVar[Link]
    LINK_LOG: _ClassVar[Link]
    LINK_LOGIT: _ClassVar[Link]
    LINK_HALF_LOGIT: _ClassVar[Link]
    LINK_SOFTMAX: _ClassVar[Link]
    LINK_PROBIT: _ClassVar[Link]
LINK_UNSPECIFIED: Link
LINK_LOG: Link
LINK_LOGIT: Link
LINK_HALF_LOGIT: Link
LINK_SOFTMAX: Link
LINK_PROBIT: Link

class Model(_message.Message):
    __slots__ = ("intercept", "coefficients", "link", "knots", "uncertainty", "feature_names", "formula", "needs_offset", "quantiles", "curve", "classes", "groups", "posterior")
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    COEFFICIENTS_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    KNOTS_FIELD_NUMBER: _ClassVar[int]
    UNCERTAINTY_FIELD_NUMBER: _ClassVar[int]
    FEATURE_NAMES_FIELD_NUMBER: _ClassVar[int]
    FORMULA_FIELD_NUMBER: _ClassVar[int]
    NEEDS_OFFSET_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    CURVE_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    POSTERIOR_FIELD_NUMBER: _ClassVar[int]
    intercept: float
    coefficients: _containers.RepeatedScalarFieldContainer[float]
    link: Link
    knots: Knots
    uncertainty: Uncertainty
    feature_names: _containers.RepeatedScalarFieldContainer[str]
    formula: FittedFormula
    needs_offset: bool
    quantiles: _containers.RepeatedCompositeFieldContainer[QuantilePlane]
    curve: Curve
    classes: _containers.RepeatedCompositeFieldContainer[ClassPlane]
    groups: _containers.RepeatedCompositeFieldContainer[GroupEffects]
    posterior: Posterior
    def __init__(self, intercept: _Optional[float] = ..., coefficients: _Optional[_Iterable[float]] = ..., link: _Optional[_Union[Link, str]] = ..., knots: _Optional[_Union[Knots, _Mapping]] = ..., uncertainty: _Optional[_Union[Uncertainty, _Mapping]] = ..., feature_names: _Optional[_Iterable[str]] = ..., formula: _Optional[_Union[FittedFormula, _Mapping]] = ..., needs_offset: bool = ..., quantiles: _Optional[_Iterable[_Union[QuantilePlane, _Mapping]]] = ..., curve: _Optional[_Union[Curve, _Mapping]] = ..., classes: _Optional[_Iterable[_Union[ClassPlane, _Mapping]]] = ..., groups: _Optional[_Iterable[_Union[GroupEffects, _Mapping]]] = ..., posterior: _Optional[_Union[Posterior, _Mapping]] = ...) -> None: ...

class Posterior(_message.Message):
    __slots__ = ("coefficients", "effects", "errors")
    COEFFICIENTS_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    coefficients: _containers.RepeatedScalarFieldContainer[float]
    effects: _containers.RepeatedScalarFieldContainer[float]
    errors: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, coefficients: _Optional[_Iterable[float]] = ..., effects: _Optional[_Iterable[float]] = ..., errors: _Optional[_Iterable[float]] = ...) -> None: ...

class GroupEffects(_message.Message):
    __slots__ = ("term", "factors", "cells", "slope", "deviation", "effects", "errors", "covariances", "centers", "sets")
    TERM_FIELD_NUMBER: _ClassVar[int]
    FACTORS_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    SLOPE_FIELD_NUMBER: _ClassVar[int]
    DEVIATION_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    COVARIANCES_FIELD_NUMBER: _ClassVar[int]
    CENTERS_FIELD_NUMBER: _ClassVar[int]
    SETS_FIELD_NUMBER: _ClassVar[int]
    term: str
    factors: _containers.RepeatedCompositeFieldContainer[Variable]
    cells: _containers.RepeatedScalarFieldContainer[int]
    slope: str
    deviation: float
    effects: _containers.RepeatedScalarFieldContainer[float]
    errors: _containers.RepeatedScalarFieldContainer[float]
    covariances: _containers.RepeatedCompositeFieldContainer[GroupCovariance]
    centers: _containers.RepeatedScalarFieldContainer[float]
    sets: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, term: _Optional[str] = ..., factors: _Optional[_Iterable[_Union[Variable, _Mapping]]] = ..., cells: _Optional[_Iterable[int]] = ..., slope: _Optional[str] = ..., deviation: _Optional[float] = ..., effects: _Optional[_Iterable[float]] = ..., errors: _Optional[_Iterable[float]] = ..., covariances: _Optional[_Iterable[_Union[GroupCovariance, _Mapping]]] = ..., centers: _Optional[_Iterable[float]] = ..., sets: _Optional[_Iterable[int]] = ...) -> None: ...

class GroupCovariance(_message.Message):
    __slots__ = ("term", "values")
    TERM_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    term: int
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, term: _Optional[int] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class ClassPlane(_message.Message):
    __slots__ = ("intercept", "coefficients", "label")
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    COEFFICIENTS_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    intercept: float
    coefficients: _containers.RepeatedScalarFieldContainer[float]
    label: str
    def __init__(self, intercept: _Optional[float] = ..., coefficients: _Optional[_Iterable[float]] = ..., label: _Optional[str] = ...) -> None: ...

class QuantilePlane(_message.Message):
    __slots__ = ("tau", "intercept", "coefficients", "uncertainty")
    TAU_FIELD_NUMBER: _ClassVar[int]
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    COEFFICIENTS_FIELD_NUMBER: _ClassVar[int]
    UNCERTAINTY_FIELD_NUMBER: _ClassVar[int]
    tau: float
    intercept: float
    coefficients: _containers.RepeatedScalarFieldContainer[float]
    uncertainty: Uncertainty
    def __init__(self, tau: _Optional[float] = ..., intercept: _Optional[float] = ..., coefficients: _Optional[_Iterable[float]] = ..., uncertainty: _Optional[_Union[Uncertainty, _Mapping]] = ...) -> None: ...

class Curve(_message.Message):
    __slots__ = ("expression", "parameters", "noise")
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    expression: str
    parameters: _containers.RepeatedScalarFieldContainer[str]
    noise: VarianceFunction
    def __init__(self, expression: _Optional[str] = ..., parameters: _Optional[_Iterable[str]] = ..., noise: _Optional[_Union[VarianceFunction, _Mapping]] = ...) -> None: ...

class VarianceFunction(_message.Message):
    __slots__ = ("quiet", "noisy")
    QUIET_FIELD_NUMBER: _ClassVar[int]
    NOISY_FIELD_NUMBER: _ClassVar[int]
    quiet: NoiseAt
    noisy: NoiseAt
    def __init__(self, quiet: _Optional[_Union[NoiseAt, _Mapping]] = ..., noisy: _Optional[_Union[NoiseAt, _Mapping]] = ...) -> None: ...

class NoiseAt(_message.Message):
    __slots__ = ("response", "deviation", "degrees_of_freedom")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    DEVIATION_FIELD_NUMBER: _ClassVar[int]
    DEGREES_OF_FREEDOM_FIELD_NUMBER: _ClassVar[int]
    response: float
    deviation: float
    degrees_of_freedom: float
    def __init__(self, response: _Optional[float] = ..., deviation: _Optional[float] = ..., degrees_of_freedom: _Optional[float] = ...) -> None: ...

class FittedFormula(_message.Message):
    __slots__ = ("text", "response", "response_levels", "columns", "variables", "terms", "offsets")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_LEVELS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    text: str
    response: str
    response_levels: _containers.RepeatedScalarFieldContainer[str]
    columns: _containers.RepeatedScalarFieldContainer[str]
    variables: _containers.RepeatedCompositeFieldContainer[Variable]
    terms: _containers.RepeatedCompositeFieldContainer[FormulaTerm]
    offsets: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, text: _Optional[str] = ..., response: _Optional[str] = ..., response_levels: _Optional[_Iterable[str]] = ..., columns: _Optional[_Iterable[str]] = ..., variables: _Optional[_Iterable[_Union[Variable, _Mapping]]] = ..., terms: _Optional[_Iterable[_Union[FormulaTerm, _Mapping]]] = ..., offsets: _Optional[_Iterable[str]] = ...) -> None: ...

class Variable(_message.Message):
    __slots__ = ("name", "column", "expression", "factor", "powers", "polynomials", "splines", "harmonics", "intervals")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    FACTOR_FIELD_NUMBER: _ClassVar[int]
    POWERS_FIELD_NUMBER: _ClassVar[int]
    POLYNOMIALS_FIELD_NUMBER: _ClassVar[int]
    SPLINES_FIELD_NUMBER: _ClassVar[int]
    HARMONICS_FIELD_NUMBER: _ClassVar[int]
    INTERVALS_FIELD_NUMBER: _ClassVar[int]
    name: str
    column: str
    expression: str
    factor: Levels
    powers: int
    polynomials: Polynomials
    splines: Splines
    harmonics: Harmonics
    intervals: Intervals
    def __init__(self, name: _Optional[str] = ..., column: _Optional[str] = ..., expression: _Optional[str] = ..., factor: _Optional[_Union[Levels, _Mapping]] = ..., powers: _Optional[int] = ..., polynomials: _Optional[_Union[Polynomials, _Mapping]] = ..., splines: _Optional[_Union[Splines, _Mapping]] = ..., harmonics: _Optional[_Union[Harmonics, _Mapping]] = ..., intervals: _Optional[_Union[Intervals, _Mapping]] = ...) -> None: ...

class Intervals(_message.Message):
    __slots__ = ("breaks", "left_closed", "include_lowest")
    BREAKS_FIELD_NUMBER: _ClassVar[int]
    LEFT_CLOSED_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_LOWEST_FIELD_NUMBER: _ClassVar[int]
    breaks: _containers.RepeatedScalarFieldContainer[float]
    left_closed: bool
    include_lowest: bool
    def __init__(self, breaks: _Optional[_Iterable[float]] = ..., left_closed: bool = ..., include_lowest: bool = ...) -> None: ...

class Levels(_message.Message):
    __slots__ = ("levels",)
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    levels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, levels: _Optional[_Iterable[str]] = ...) -> None: ...

class Polynomials(_message.Message):
    __slots__ = ("centers", "norms")
    CENTERS_FIELD_NUMBER: _ClassVar[int]
    NORMS_FIELD_NUMBER: _ClassVar[int]
    centers: _containers.RepeatedScalarFieldContainer[float]
    norms: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, centers: _Optional[_Iterable[float]] = ..., norms: _Optional[_Iterable[float]] = ...) -> None: ...

class Splines(_message.Message):
    __slots__ = ("knots", "degree", "natural", "means")
    KNOTS_FIELD_NUMBER: _ClassVar[int]
    DEGREE_FIELD_NUMBER: _ClassVar[int]
    NATURAL_FIELD_NUMBER: _ClassVar[int]
    MEANS_FIELD_NUMBER: _ClassVar[int]
    knots: _containers.RepeatedScalarFieldContainer[float]
    degree: int
    natural: bool
    means: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, knots: _Optional[_Iterable[float]] = ..., degree: _Optional[int] = ..., natural: bool = ..., means: _Optional[_Iterable[float]] = ...) -> None: ...

class Harmonics(_message.Message):
    __slots__ = ("period", "count")
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    period: float
    count: int
    def __init__(self, period: _Optional[float] = ..., count: _Optional[int] = ...) -> None: ...

class FormulaTerm(_message.Message):
    __slots__ = ("variables", "contrasts")
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    CONTRASTS_FIELD_NUMBER: _ClassVar[int]
    variables: _containers.RepeatedScalarFieldContainer[int]
    contrasts: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, variables: _Optional[_Iterable[int]] = ..., contrasts: _Optional[_Iterable[bool]] = ...) -> None: ...

class Knots(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: _containers.RepeatedScalarFieldContainer[float]
    y: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, x: _Optional[_Iterable[float]] = ..., y: _Optional[_Iterable[float]] = ...) -> None: ...

class Uncertainty(_message.Message):
    __slots__ = ("center", "root", "degrees_of_freedom", "error_center", "error_scale", "error_degrees_of_freedom", "feature_degrees")
    CENTER_FIELD_NUMBER: _ClassVar[int]
    ROOT_FIELD_NUMBER: _ClassVar[int]
    DEGREES_OF_FREEDOM_FIELD_NUMBER: _ClassVar[int]
    ERROR_CENTER_FIELD_NUMBER: _ClassVar[int]
    ERROR_SCALE_FIELD_NUMBER: _ClassVar[int]
    ERROR_DEGREES_OF_FREEDOM_FIELD_NUMBER: _ClassVar[int]
    FEATURE_DEGREES_FIELD_NUMBER: _ClassVar[int]
    center: _containers.RepeatedScalarFieldContainer[float]
    root: _containers.RepeatedScalarFieldContainer[float]
    degrees_of_freedom: float
    error_center: float
    error_scale: float
    error_degrees_of_freedom: float
    feature_degrees: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, center: _Optional[_Iterable[float]] = ..., root: _Optional[_Iterable[float]] = ..., degrees_of_freedom: _Optional[float] = ..., error_center: _Optional[float] = ..., error_scale: _Optional[float] = ..., error_degrees_of_freedom: _Optional[float] = ..., feature_degrees: _Optional[_Iterable[float]] = ...) -> None: ...
