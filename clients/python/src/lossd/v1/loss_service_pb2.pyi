from google.rpc import status_pb2 as _status_pb2
from lossd.v1 import loss_pb2 as _loss_pb2
from lossd.v1 import model_pb2 as _model_pb2
from lossd.v1 import options_pb2 as _options_pb2
from lossd.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Reduction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REDUCTION_UNSPECIFIED: _ClassVar[Reduction]
    REDUCTION_MEAN: _ClassVar[Reduction]
    REDUCTION_SUM: _ClassVar[Reduction]
    REDUCTION_NONE: _ClassVar[Reduction]

class Hessian(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    HESSIAN_UNSPECIFIED: _ClassVar[Hessian]
    HESSIAN_DIAGONAL: _ClassVar[Hessian]
    HESSIAN_BLOCK: _ClassVar[Hessian]
    HESSIAN_VECTOR_PRODUCT: _ClassVar[Hessian]

class Argument(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ARGUMENT_UNSPECIFIED: _ClassVar[Argument]
    ARGUMENT_RESIDUAL: _ClassVar[Argument]
    ARGUMENT_MARGIN: _ClassVar[Argument]
    ARGUMENT_ELEMENTS: _ClassVar[Argument]
    ARGUMENT_ROWS: _ClassVar[Argument]
REDUCTION_UNSPECIFIED: Reduction
REDUCTION_MEAN: Reduction
REDUCTION_SUM: Reduction
REDUCTION_NONE: Reduction
HESSIAN_UNSPECIFIED: Hessian
HESSIAN_DIAGONAL: Hessian
HESSIAN_BLOCK: Hessian
HESSIAN_VECTOR_PRODUCT: Hessian
ARGUMENT_UNSPECIFIED: Argument
ARGUMENT_RESIDUAL: Argument
ARGUMENT_MARGIN: Argument
ARGUMENT_ELEMENTS: Argument
ARGUMENT_ROWS: Argument

class EvaluateRequest(_message.Message):
    __slots__ = ("loss", "prediction", "target", "weight", "reduction", "gradient", "hessian", "vector", "group", "skip_missing", "gradient_scale", "group_tensors")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    REDUCTION_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    HESSIAN_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    SKIP_MISSING_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_SCALE_FIELD_NUMBER: _ClassVar[int]
    GROUP_TENSORS_FIELD_NUMBER: _ClassVar[int]
    loss: _loss_pb2.Loss
    prediction: _tensor_pb2.Tensor
    target: _tensor_pb2.Tensor
    weight: _tensor_pb2.Tensor
    reduction: Reduction
    gradient: bool
    hessian: Hessian
    vector: _tensor_pb2.Tensor
    group: _tensor_pb2.Tensor
    skip_missing: bool
    gradient_scale: float
    group_tensors: bool
    def __init__(self, loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ..., prediction: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., target: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., weight: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., reduction: _Optional[_Union[Reduction, str]] = ..., gradient: bool = ..., hessian: _Optional[_Union[Hessian, str]] = ..., vector: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., group: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., skip_missing: bool = ..., gradient_scale: _Optional[float] = ..., group_tensors: bool = ...) -> None: ...

class EvaluateResponse(_message.Message):
    __slots__ = ("loss", "losses", "gradient", "hessian", "total_weight", "skipped", "groups", "group_ids", "group_losses", "group_weights")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    LOSSES_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    HESSIAN_FIELD_NUMBER: _ClassVar[int]
    TOTAL_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    GROUP_IDS_FIELD_NUMBER: _ClassVar[int]
    GROUP_LOSSES_FIELD_NUMBER: _ClassVar[int]
    GROUP_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    loss: float
    losses: _tensor_pb2.Tensor
    gradient: _tensor_pb2.Tensor
    hessian: _tensor_pb2.Tensor
    total_weight: float
    skipped: int
    groups: _containers.RepeatedCompositeFieldContainer[GroupLoss]
    group_ids: _tensor_pb2.Tensor
    group_losses: _tensor_pb2.Tensor
    group_weights: _tensor_pb2.Tensor
    def __init__(self, loss: _Optional[float] = ..., losses: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., gradient: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., hessian: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., total_weight: _Optional[float] = ..., skipped: _Optional[int] = ..., groups: _Optional[_Iterable[_Union[GroupLoss, _Mapping]]] = ..., group_ids: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., group_losses: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., group_weights: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class GroupLoss(_message.Message):
    __slots__ = ("id", "loss", "total_weight")
    ID_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    id: int
    loss: float
    total_weight: float
    def __init__(self, id: _Optional[int] = ..., loss: _Optional[float] = ..., total_weight: _Optional[float] = ...) -> None: ...

class EvaluateBatchRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[EvaluateRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[EvaluateRequest, _Mapping]]] = ...) -> None: ...

class EvaluateBatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[EvaluateResult]
    def __init__(self, results: _Optional[_Iterable[_Union[EvaluateResult, _Mapping]]] = ...) -> None: ...

class EvaluateResult(_message.Message):
    __slots__ = ("response", "error")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    response: EvaluateResponse
    error: _status_pb2.Status
    def __init__(self, response: _Optional[_Union[EvaluateResponse, _Mapping]] = ..., error: _Optional[_Union[_status_pb2.Status, _Mapping]] = ...) -> None: ...

class EvaluateStreamRequest(_message.Message):
    __slots__ = ("request",)
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    request: EvaluateRequest
    def __init__(self, request: _Optional[_Union[EvaluateRequest, _Mapping]] = ...) -> None: ...

class EvaluateStreamResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: EvaluateResult
    def __init__(self, result: _Optional[_Union[EvaluateResult, _Mapping]] = ...) -> None: ...

class BoostRequest(_message.Message):
    __slots__ = ("loss", "prediction", "target", "weight", "scale")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    loss: _loss_pb2.Loss
    prediction: _tensor_pb2.Tensor
    target: _tensor_pb2.Tensor
    weight: _tensor_pb2.Tensor
    scale: float
    def __init__(self, loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ..., prediction: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., target: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., weight: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., scale: _Optional[float] = ...) -> None: ...

class BoostResponse(_message.Message):
    __slots__ = ("gradient", "curvature", "scale")
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    CURVATURE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    gradient: _tensor_pb2.Tensor
    curvature: _tensor_pb2.Tensor
    scale: float
    def __init__(self, gradient: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., curvature: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., scale: _Optional[float] = ...) -> None: ...

class ProximalRequest(_message.Message):
    __slots__ = ("loss", "point", "target", "step")
    LOSS_FIELD_NUMBER: _ClassVar[int]
    POINT_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    loss: _loss_pb2.Loss
    point: _tensor_pb2.Tensor
    target: _tensor_pb2.Tensor
    step: float
    def __init__(self, loss: _Optional[_Union[_loss_pb2.Loss, _Mapping]] = ..., point: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., target: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., step: _Optional[float] = ...) -> None: ...

class ProximalResponse(_message.Message):
    __slots__ = ("point",)
    POINT_FIELD_NUMBER: _ClassVar[int]
    point: _tensor_pb2.Tensor
    def __init__(self, point: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class ListLossesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListLossesResponse(_message.Message):
    __slots__ = ("losses",)
    LOSSES_FIELD_NUMBER: _ClassVar[int]
    losses: _containers.RepeatedCompositeFieldContainer[LossDescription]
    def __init__(self, losses: _Optional[_Iterable[_Union[LossDescription, _Mapping]]] = ...) -> None: ...

class LossDescription(_message.Message):
    __slots__ = ("name", "family", "summary", "formula", "parameters", "prediction", "target", "convex", "source", "departure", "argument", "binary_labels", "link", "smooth_convex", "has_width")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FAMILY_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    FORMULA_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    CONVEX_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DEPARTURE_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_FIELD_NUMBER: _ClassVar[int]
    BINARY_LABELS_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    SMOOTH_CONVEX_FIELD_NUMBER: _ClassVar[int]
    HAS_WIDTH_FIELD_NUMBER: _ClassVar[int]
    name: str
    family: str
    summary: str
    formula: str
    parameters: _containers.RepeatedCompositeFieldContainer[ParameterDescription]
    prediction: str
    target: str
    convex: bool
    source: str
    departure: str
    argument: Argument
    binary_labels: bool
    link: _model_pb2.Link
    smooth_convex: bool
    has_width: bool
    def __init__(self, name: _Optional[str] = ..., family: _Optional[str] = ..., summary: _Optional[str] = ..., formula: _Optional[str] = ..., parameters: _Optional[_Iterable[_Union[ParameterDescription, _Mapping]]] = ..., prediction: _Optional[str] = ..., target: _Optional[str] = ..., convex: bool = ..., source: _Optional[str] = ..., departure: _Optional[str] = ..., argument: _Optional[_Union[Argument, str]] = ..., binary_labels: bool = ..., link: _Optional[_Union[_model_pb2.Link, str]] = ..., smooth_convex: bool = ..., has_width: bool = ...) -> None: ...

class ParameterDescription(_message.Message):
    __slots__ = ("name", "summary", "default_value", "usual_width")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    USUAL_WIDTH_FIELD_NUMBER: _ClassVar[int]
    name: str
    summary: str
    default_value: str
    usual_width: float
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., default_value: _Optional[str] = ..., usual_width: _Optional[float] = ...) -> None: ...
