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
LINK_UNSPECIFIED: Link
LINK_LOG: Link
LINK_LOGIT: Link
LINK_HALF_LOGIT: Link

class Model(_message.Message):
    __slots__ = ("intercept", "coefficients", "link", "knots", "uncertainty")
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    COEFFICIENTS_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    KNOTS_FIELD_NUMBER: _ClassVar[int]
    UNCERTAINTY_FIELD_NUMBER: _ClassVar[int]
    intercept: float
    coefficients: _containers.RepeatedScalarFieldContainer[float]
    link: Link
    knots: Knots
    uncertainty: Uncertainty
    def __init__(self, intercept: _Optional[float] = ..., coefficients: _Optional[_Iterable[float]] = ..., link: _Optional[_Union[Link, str]] = ..., knots: _Optional[_Union[Knots, _Mapping]] = ..., uncertainty: _Optional[_Union[Uncertainty, _Mapping]] = ...) -> None: ...

class Knots(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: _containers.RepeatedScalarFieldContainer[float]
    y: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, x: _Optional[_Iterable[float]] = ..., y: _Optional[_Iterable[float]] = ...) -> None: ...

class Uncertainty(_message.Message):
    __slots__ = ("center", "root", "degrees_of_freedom", "error_center", "error_scale", "error_degrees_of_freedom")
    CENTER_FIELD_NUMBER: _ClassVar[int]
    ROOT_FIELD_NUMBER: _ClassVar[int]
    DEGREES_OF_FREEDOM_FIELD_NUMBER: _ClassVar[int]
    ERROR_CENTER_FIELD_NUMBER: _ClassVar[int]
    ERROR_SCALE_FIELD_NUMBER: _ClassVar[int]
    ERROR_DEGREES_OF_FREEDOM_FIELD_NUMBER: _ClassVar[int]
    center: _containers.RepeatedScalarFieldContainer[float]
    root: _containers.RepeatedScalarFieldContainer[float]
    degrees_of_freedom: float
    error_center: float
    error_scale: float
    error_degrees_of_freedom: float
    def __init__(self, center: _Optional[_Iterable[float]] = ..., root: _Optional[_Iterable[float]] = ..., degrees_of_freedom: _Optional[float] = ..., error_center: _Optional[float] = ..., error_scale: _Optional[float] = ..., error_degrees_of_freedom: _Optional[float] = ...) -> None: ...
