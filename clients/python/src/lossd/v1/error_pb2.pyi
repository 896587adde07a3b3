from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Fault(_message.Message):
    __slots__ = ("field", "index", "problem", "column")
    FIELD_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    field: str
    index: _containers.RepeatedScalarFieldContainer[int]
    problem: str
    column: str
    def __init__(self, field: _Optional[str] = ..., index: _Optional[_Iterable[int]] = ..., problem: _Optional[str] = ..., column: _Optional[str] = ...) -> None: ...

class CollinearFeatures(_message.Message):
    __slots__ = ("redundant_columns",)
    REDUNDANT_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    redundant_columns: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, redundant_columns: _Optional[_Iterable[int]] = ...) -> None: ...
